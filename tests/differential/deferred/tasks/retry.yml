- block:
    - shell: echo try >>/out/tries; [ $(($(wc -l </out/tries) % 3)) = 0 ]
  rescue:
    - include_tasks: retry.yml
