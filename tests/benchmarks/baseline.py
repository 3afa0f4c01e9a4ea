"""What a team would write from Google's guides, with its clients, tokens, keys and connections reused."""

import base64
import email
import email.policy
import json
import os
import sqlite3
import threading
from collections import defaultdict
from pathlib import Path

import httplib2
import jwt
from flask import Flask, request
from googleapiclient.discovery import build

SETTINGS = json.loads(Path(os.environ["BASELINE_SETTINGS"]).read_text())
SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    CREATE TABLE cursors (address TEXT PRIMARY KEY, history_id INTEGER);
    CREATE TABLE messages (address, id, thread_id, labels, subject, sender, raw, UNIQUE (address, id));
    CREATE TABLE events (seq INTEGER PRIMARY KEY, body TEXT);
    CREATE VIRTUAL TABLE search USING fts5(subject, sender, body, content = '');
"""

app = Flask(__name__)
keys = jwt.PyJWKSet.from_json(httplib2.Http().request(SETTINGS["jwks"])[1])
users = build("gmail", "v1", http=httplib2.Http(), client_options={"api_endpoint": SETTINGS["gmail"]}).users()
history, messages = users.history(), users.messages()
db = sqlite3.connect(SETTINGS["database"], check_same_thread=False)
db.executescript(SCHEMA)
db_lock, mailbox_locks, local = threading.Lock(), defaultdict(threading.Lock), threading.local()
cursors = SETTINGS["cursors"]


def execute(call, address):
    if not hasattr(local, "http"):  # httplib2 is not thread-safe
        local.http = httplib2.Http()
    call.headers["Authorization"] = f"Bearer {SETTINGS['tokens'][address]}"
    return call.execute(http=local.http)


def fetch(address, message_id):
    found = execute(messages.get(userId=address, id=message_id, format="raw"), address)
    raw = base64.urlsafe_b64decode(found["raw"])
    mail = email.message_from_bytes(raw, policy=email.policy.default)
    texts = (str(mail["Subject"]), str(mail["From"]), mail.get_body(("plain", "html")).get_content())
    return (address, message_id, found["threadId"], " ".join(found["labelIds"]), *texts[:2], raw), texts


def sync(address):
    page = execute(history.list(userId=address, startHistoryId=cursors[address], maxResults=500), address)
    added = [item["message"]["id"] for record in page.get("history", ()) for item in record.get("messagesAdded", ())]
    fetched = [fetch(address, message_id) for message_id in added]
    with db_lock, db:
        for row, texts in fetched:
            key = db.execute("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?)", row).lastrowid
            db.execute("INSERT INTO search (rowid, subject, sender, body) VALUES (?, ?, ?, ?)", (key, *texts))
            db.execute("INSERT INTO events (body) VALUES (?)", (json.dumps(row[:-1]),))
        db.execute("REPLACE INTO cursors VALUES (?, ?)", (address, page["historyId"]))
    cursors[address] = int(page["historyId"])


@app.post("/pubsub")
def push():
    token = request.headers["Authorization"].removeprefix("Bearer ")
    key = keys[jwt.get_unverified_header(token)["kid"]]
    claims = jwt.decode(token, key, ["RS256"], audience=SETTINGS["audience"], issuer="https://accounts.google.com")
    if claims["email"] != SETTINGS["account"]:
        return "", 401
    notification = json.loads(base64.b64decode(request.get_json()["message"]["data"]))
    address = notification["emailAddress"]
    with mailbox_locks[address]:
        if notification["historyId"] > cursors[address]:
            sync(address)
    return "", 204
