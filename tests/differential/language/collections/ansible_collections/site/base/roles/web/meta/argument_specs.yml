argument_specs:
  main:
    options:
      web_port: {type: int, required: true, description: "Such as {{ an_example }}."}
      web_mode: {choices: [plain, tls], default: plain}
      web_users:
        type: list
        elements: dict
        options: {name: {required: true}, admin: {type: bool}}
