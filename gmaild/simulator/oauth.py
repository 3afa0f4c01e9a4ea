"""Google's token endpoint, consent page and signing keys, the metadata server and signJwt."""

import base64
import hashlib
import html
import json
import secrets
from collections import Counter
from email.utils import formatdate
from functools import cache
from typing import Any

import jwt
from aiohttp import web
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm
from yarl import URL

from gmaild.simulator.project import (
    FULL_ACCESS,
    OWNER,
    PROJECT,
    PROJECT_NUMBER,
    SCOPES,
    SERVICE_ACCOUNT,
    Bearer,
    Project,
)
from gmaild.simulator.replies import Json, Refusal, TokenRefusal, json_reply

CLIENT_ID, CLIENT_SECRET = f"{PROJECT_NUMBER}-desktop.apps.googleusercontent.com", "simulated-client-secret"
TOKEN_AUDIENCE = "https://oauth2.googleapis.com/token"
TOKEN_LIFETIME = 3599


@cache
def private_key(name: str) -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


class OAuth:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.counts = Counter[str]()
        self.delegated_scopes = {
            "gmail.readonly",
            "admin.directory.user.readonly",
            "admin.directory.group.member.readonly",
        }
        self.is_key_deleted = False
        self.may_sign_jwt = True
        self.clock_skew = 0.0
        self.signing_key = "first"
        self.accounts_to_choose: list[str] = []
        self.withholds_refresh_token = False
        self.is_client_deleted = False
        self.consents_as: str | None = None  # who signs in, if not the hinted user
        self._codes: dict[str, Json] = {}
        self._id_tokens: dict[tuple[object, ...], str] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/token", self._token),
            web.post("/revoke", self._revoke),
            web.get("/certs", self._certs),
            web.get("/consent", self._consent),
            web.get("/computeMetadata/v1/instance/service-accounts/default/token", self._metadata),
            web.post("/v1/projects/-/serviceAccounts/{account}:signJwt", self._sign_jwt),
        ]

    @staticmethod
    def service_account_key() -> Json:
        pem = private_key("service account").private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        return {
            "type": "service_account",
            "project_id": PROJECT,
            "private_key_id": "1" * 40,
            "private_key": pem.decode(),
            "client_email": SERVICE_ACCOUNT,
            "client_id": "108000000000000000001",
        }

    @staticmethod
    def user_grant(address: str) -> Json:
        """For OWNER, this is gcloud's file: it has every right over Pub/Sub."""
        client = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
        return {"type": "authorized_user", "refresh_token": f"1//refresh-{address}"} | client

    def writer_grant(self, address: str) -> Json:
        """With full access to the mailbox."""
        return self.user_grant(f"writer-{address}")

    @staticmethod
    def desktop_client() -> Json:
        return {"installed": {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET, "project_id": PROJECT}}

    @staticmethod
    def web_client(callback: str) -> Json:
        return {"web": OAuth.desktop_client()["installed"] | {"redirect_uris": [callback]}}

    def id_token(self, account: str, audience: str, key: str | None = None, **changes: Any) -> str:
        """The same for half an hour, as Pub/Sub's are."""
        issued = int(self._project.now()) // 1800 * 1800
        claims = {"iss": "https://accounts.google.com", "aud": audience, "email": account, "email_verified": True}
        claims |= {"sub": "108000000000000000002", "iat": issued, "exp": issued + 3600} | changes
        known_as = (self.signing_key, key, *claims.values())
        if known_as not in self._id_tokens:
            given = {name: value for name, value in claims.items() if value is not None}
            signer = private_key(key or self.signing_key)
            self._id_tokens[known_as] = jwt.encode(given, signer, "RS256", {"kid": self.signing_key})
        return self._id_tokens[known_as]

    def issue(self, subject: str, scopes: set[str]) -> Json:
        token = f"ya29.{secrets.token_hex(16)}"
        self._project.tokens[token] = Bearer(subject, frozenset(scopes), self._project.now() + TOKEN_LIFETIME)
        return {"access_token": token, "expires_in": TOKEN_LIFETIME, "token_type": "Bearer"}

    async def _token(self, request: web.Request) -> web.Response:
        self.counts["token"] += 1
        form = {name: str(value) for name, value in (await request.post()).items()}
        grants = {
            "refresh_token": self._refresh,
            "authorization_code": self._redeem,
            "urn:ietf:params:oauth:grant-type:jwt-bearer": self._assert,
        }
        try:
            if form.get("grant_type") not in grants:
                raise TokenRefusal(400, "unsupported_grant_type", "Invalid grant_type")
            reply = json_reply(grants[form["grant_type"]](form))
        except Refusal as refusal:
            reply = json_reply(refusal.body, refusal.code)
        reply.headers["Date"] = formatdate(self._project.now() + self.clock_skew, usegmt=True)
        return reply

    def _refresh(self, form: dict[str, str]) -> Json:
        self._check_client(form)
        address = form.get("refresh_token", "").removeprefix("1//refresh-")
        if address.startswith("writer-"):
            return self.issue(address.removeprefix("writer-"), {FULL_ACCESS}) | {"scope": FULL_ACCESS}
        if address == OWNER:
            return self.issue(OWNER, {"cloud-platform"})
        if (box := self._project.mailboxes.get(address)) is None or box.is_revoked:
            raise TokenRefusal(400, "invalid_grant", "Token has been expired or revoked.")
        return self.issue(address, {"gmail.readonly"}) | {"scope": f"{SCOPES}gmail.readonly"}

    def _redeem(self, form: dict[str, str]) -> Json:
        self._check_client(form)
        asked = self._codes.pop(form.get("code", ""), {})
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        proof = (base64.urlsafe_b64encode(digest).decode().rstrip("="), form.get("redirect_uri"))
        if proof != (asked.get("code_challenge"), asked.get("redirect_uri")):
            raise TokenRefusal(400, "invalid_grant", "Bad Request")
        self._project.mailboxes[asked["user"]].is_revoked = False
        lasting = {"scope": asked["scope"]}
        if (
            asked.get("access_type") == "offline"
            and "consent" in asked.get("prompt", "")
            and not self.withholds_refresh_token
        ):
            lasting["refresh_token"] = self.user_grant(asked["user"])["refresh_token"]
        return self.issue(asked["user"], {"gmail.readonly"}) | lasting

    async def _revoke(self, request: web.Request) -> web.Response:
        box = self._project.mailboxes.get(str((await request.post()).get("token")).removeprefix("1//refresh-"))
        if box is None or box.is_revoked:
            return json_reply({"error": "invalid_token"}, 400)
        box.is_revoked = True
        return json_reply({})

    def _check_client(self, form: dict[str, str]) -> None:
        if self.is_client_deleted:
            raise TokenRefusal(401, "deleted_client", "The OAuth client was deleted.")
        if (form.get("client_id"), form.get("client_secret")) != (CLIENT_ID, CLIENT_SECRET):
            raise TokenRefusal(401, "invalid_client", "The OAuth client was not found.")

    def _assert(self, form: dict[str, str]) -> Json:
        try:
            key = private_key("deleted" if self.is_key_deleted else "service account").public_key()
            times: Any = {"verify_exp": False, "verify_iat": False}
            claims = jwt.decode(form.get("assertion", ""), key, ["RS256"], times, audience=TOKEN_AUDIENCE)
        except jwt.PyJWTError:
            raise TokenRefusal(400, "invalid_grant", "Invalid JWT Signature.") from None
        if not claims["iat"] - 300 <= self._project.now() + self.clock_skew < claims["exp"] <= claims["iat"] + 3900:
            raise TokenRefusal(400, "invalid_grant", "Invalid JWT: Token must be a short-lived token (60 minutes).")
        scopes = {scope.removeprefix(SCOPES) for scope in claims["scope"].split()}
        if "sub" not in claims:
            return self.issue(claims["iss"], scopes)
        if (box := self._project.mailboxes.get(claims["sub"])) is None or box.is_suspended:
            raise TokenRefusal(400, "invalid_grant", "Invalid email or User ID")
        if box.is_revoked or not scopes <= self.delegated_scopes:
            text = "Client is unauthorized to retrieve access tokens using this method, or client not authorized"
            raise TokenRefusal(401, "unauthorized_client", f"{text} for any of the scopes requested.")
        return self.issue(claims["sub"], scopes)

    async def _consent(self, request: web.Request) -> web.Response:
        """The user agrees at once, unless there are accounts to choose from on a page."""
        asked, code = dict(request.query), f"4/{secrets.token_hex(12)}"
        if (asked.get("client_id"), asked.get("code_challenge_method"), asked.get("response_type")) != (
            CLIENT_ID,
            "S256",
            "code",
        ):
            return web.Response(status=400, text="Error 400: invalid_request")
        if self.accounts_to_choose and "user" not in asked:
            return _consent_page(asked, self.accounts_to_choose)
        if asked.get("answer") == "cancel":
            raise web.HTTPFound(URL(asked["redirect_uri"]).with_query(state=asked["state"], error="access_denied"))
        if "user" in asked and "ticked" not in asked:
            asked["scope"] = "openid"
        self._codes[code] = asked | {"user": asked.get("user") or self.consents_as or asked["login_hint"]}
        raise web.HTTPFound(
            URL(asked["redirect_uri"]).with_query(state=asked["state"], code=code, scope=asked["scope"])
        )

    async def _certs(self, request: web.Request) -> web.Response:
        self.counts["certs"] += 1
        key = RSAAlgorithm.to_jwk(private_key(self.signing_key).public_key(), as_dict=True)
        reply = json_reply(
            {
                "keys": [
                    {"kid": self.signing_key, "alg": "RS256", "use": "sig", "kty": "RSA", "n": key["n"], "e": key["e"]}
                ]
            }
        )
        reply.headers["Cache-Control"] = "public, max-age=18000, must-revalidate"
        return reply

    async def _metadata(self, request: web.Request) -> web.Response:
        self.counts["metadata"] += 1
        if request.headers.get("Metadata-Flavor") != "Google":
            return web.Response(status=403, text="Missing Metadata-Flavor:Google header.")
        return json_reply(self.issue(SERVICE_ACCOUNT, {"cloud-platform"}))

    async def _sign_jwt(self, request: web.Request) -> web.Response:
        self._project.authorise(request.headers.get("Authorization", ""), "IAM Credentials", "cloud-platform")
        if not self.may_sign_jwt or request.match_info["account"] != SERVICE_ACCOUNT:
            raise Refusal(
                403, "forbidden", "Permission 'iam.serviceAccounts.signJwt' denied on resource (or it may not exist)."
            )
        claims = json.loads((await request.json())["payload"])
        return json_reply({"keyId": "1" * 40, "signedJwt": jwt.encode(claims, private_key("service account"), "RS256")})


def _consent_page(asked: dict[str, str], accounts: list[str]) -> web.Response:
    kept = "".join(
        f'<input type="hidden" name="{html.escape(name)}" value="{html.escape(value)}">'
        for name, value in asked.items()
    )
    choices = "".join(
        f'<p><label><input type="radio" name="user" value="{account}"{" checked" * (not number)}> {account}</label>'
        for number, account in enumerate(accounts)
    )
    page = f"""<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">
        <title>Simulated consent</title>
        <form style="font: 17px system-ui; max-width: 30rem; margin: 12vh auto"><h1>Choose an account</h1>
        <p>This stands in for Google's consent page.{kept}{choices}
        <p><label><input type="checkbox" name="ticked" checked> View your email messages and settings</label>
        <p><button name="answer" value="cancel">Cancel</button>
        <button name="answer" value="allow">Allow</button></form>"""
    return web.Response(text=page, content_type="text/html")
