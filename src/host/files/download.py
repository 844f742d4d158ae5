import base64, json, shutil, ssl, sys
from urllib import parse, request
url, login, headers, seconds, checks = json.loads(sys.stdin.buffer.read().decode())
try:
    parts = parse.urlsplit(url)
    if parts.username is not None:
        login = login or [parse.unquote(it or "") for it in (parts.username, parts.password)]
    wanted = request.Request(parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl())
    if login:
        headers.append("Authorization: Basic " + base64.b64encode(":".join(login).encode()).decode())
    # A redirect may lead to another server, which must not get these.
    for name, _, value in (header.partition(":") for header in headers):
        wanted.add_unredirected_header(name, value.strip())
    context = ssl.create_default_context() if checks else ssl._create_unverified_context()
    reply = request.urlopen(wanted, timeout=seconds, context=context)
    with sys.stdout.buffer if sys.argv[1] == "-" else open(sys.argv[1], "wb") as out:
        shutil.copyfileobj(reply, out)
    if getattr(reply, "length", None):
        sys.exit("the connection ended early")
except OSError as error:
    sys.exit(str(error))
except Exception as error:
    # The text of such an error may quote the URL.
    sys.exit(type(error).__name__)
