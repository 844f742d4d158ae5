#!/bin/sh
mkdir -p /srv/www/cgi-bin /tmp/app-1/bin
cd /out || exit
mkdir -p url zip picked local stripped unnamed/bin sent/folder
echo edited | tee unnamed/bin/tool >sent/folder/note
cd /tmp || exit
echo tool >app-1/bin/tool
echo notes >'app-1/read [me]'
ln -s bin/tool app-1/link
tar -czf /srv/www/app.tgz --sort=name app-1
python3 -m zipfile -c app.zip app-1/bin 'app-1/read [me]'
cp app.zip download
cd /srv/www || exit
echo plain >file
sha256sum app.tgz ./file >SUMS
sha1sum file | cut -d' ' -f1 >file.sha1
touch -d 2020-01-01 file
cat >cgi-bin/echo <<'END'
#!/bin/sh
printf 'Content-Type: application/json\r\nX-Seen: yes\r\n\r\n'
printf '{"method": "%s", "type": "%s", "key": "%s", "login": "%s", "body": "%s"}' "$REQUEST_METHOD" "$CONTENT_TYPE" \
    "$HTTP_X_KEY" "$HTTP_AUTHORIZATION" "$(head -c "${CONTENT_LENGTH:-0}" | tr '"' "'")"
END
cat >cgi-bin/moved <<'END'
#!/bin/sh
printf 'Status: 302 Found\r\nLocation: /file\r\n\r\n'
END
chmod +x cgi-bin/*
busybox httpd -p 127.0.0.1:8080 -h /srv/www >/dev/null 2>&1
cat >/tmp/headers.py <<'END'
import http.server, json
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps([self.headers["Content-Length"], self.headers["X-Empty"]]).encode())
http.server.HTTPServer(("127.0.0.1", 8081), Handler).serve_forever()
END
setsid python3 /tmp/headers.py </dev/null >/dev/null 2>&1 &
