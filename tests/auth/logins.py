"""The steps of each way to log in, as plain requests."""

import base64
import hashlib
import uuid
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import openeo
import requests
from click.testing import CliRunner
from sqlalchemy import update

from lineo.auth.accounts import Accounts
from lineo.cli import main
from lineo.store.home import Home

PASSWORD = "a long pässword"
DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
VERIFIER = "v" * 43
PKCE = {
    "code_challenge": base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode()[:-1],
    "code_challenge_method": "S256",
}


def query(response):
    return dict(parse_qsl(urlsplit(response.headers["Location"]).query))


def basic(site, user, password=PASSWORD, **headers):
    return requests.get(site.url + "/credentials/basic", auth=(user, password), headers=headers).json()


@dataclass
class Site:
    url: str
    home: Path
    callback: str = ""

    def new_user(self):
        Accounts(Home(self.home).database).add(name := uuid.uuid4().hex[:8], PASSWORD)
        return name

    def connect(self, user):
        return openeo.connect(self.url).authenticate_basic(user, PASSWORD)

    def command(self, *words, password=None):
        return CliRunner().invoke(main, [*words, "--home", str(self.home)], env={"LINEO_PASSWORD": password})

    def expire(self, table):
        with Home(self.home).database.begin() as connection:
            connection.execute(update(table).values(expires=0))

    def me(self, token, provider="lineo"):
        """The user, or the code of the error."""
        headers = {"Authorization": f"Bearer oidc/{provider}/{token}"}
        answer = requests.get(self.url + "/me", headers=headers).json()
        return answer.get("user_id") or answer["code"]

    def token(self, **form):
        return requests.post(self.url + "/oidc/token", form).json()

    def begin(self, headers=None, **changes):
        form = {"client_id": "lineo-device", "scope": "openid", **PKCE} | changes
        return requests.post(self.url + "/oidc/device_authorization", form, headers=headers).json()

    def confirm(self, begun, user, headers=None, **changes):
        form = {"username": user, "password": PASSWORD} | changes
        return requests.post(self.url + "/oidc/device?user_code=" + begun["user_code"], form, headers=headers)

    def poll(self, begun, **changes):
        form = {"client_id": "lineo-device", "device_code": begun["device_code"], "code_verifier": VERIFIER}
        return self.token(grant_type=DEVICE_GRANT, **form | changes)

    def log_in(self, user):
        self.confirm(begun := self.begin(), user)
        return self.poll(begun)

    def refresh(self, token, client="lineo-device"):
        return self.token(grant_type="refresh_token", client_id=client, refresh_token=token)

    def authorize(self, user, form=None, **changes):
        asked = {"client_id": "lineo-browser", "redirect_uri": self.callback, "response_type": "code"}
        asked |= {"scope": "openid", "state": "a state", "nonce": "a nonce", **PKCE} | changes
        form = form or {"username": user, "password": PASSWORD}
        return requests.post(self.url + "/oidc/authorize", form, params=asked, allow_redirects=False)

    def redeem(self, code, **changes):
        form = {"client_id": "lineo-browser", "redirect_uri": self.callback, "code_verifier": VERIFIER}
        return self.token(grant_type="authorization_code", code=code, **form | changes)
