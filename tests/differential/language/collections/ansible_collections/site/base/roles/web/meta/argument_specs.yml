argument_specs:
  main:
    options:
      web_port: {type: int, required: true, description: The port.}
      web_mode: {choices: [plain, tls], default: plain}
      web_users:
        type: list
        elements: dict
        options: {name: {required: true}, admin: {type: bool}}
