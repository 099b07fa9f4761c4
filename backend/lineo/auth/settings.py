"""How people may log in, as the operator has set it."""

from dataclasses import dataclass
from urllib.parse import urlsplit

BUILT_IN, OUTSIDE = "lineo", "outside"  # the ids of the OpenID providers


@dataclass(frozen=True)
class Login:
    redirect_urls: tuple[str, ...] = ()  # of the web pages that may log users in
    # The rest is about an outside provider.
    issuer: str | None = None
    audience: str | None = None
    admitted: tuple[str, ...] = ()  # each CLAIM=VALUE
    client: str | None = None  # a public client that is registered there
    scopes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for url in self.redirect_urls:
            if not _is_web_address(url):
                raise ValueError(f"--redirect-url takes an http or https URL with no fragment, not '{url}'.")
        if self.issuer:
            self._check_outside(self.issuer)
        elif self.audience or self.admitted or self.client or self.scopes:
            raise ValueError("The other --oidc options need --oidc-issuer.")

    def _check_outside(self, issuer: str) -> None:
        from authlib.common.security import is_secure_transport

        if not (_is_web_address(issuer) and is_secure_transport(issuer)):
            raise ValueError("--oidc-issuer takes an https URL, or an http URL on this machine.")
        if not (self.audience and self.admitted):
            raise ValueError("--oidc-issuer needs --oidc-audience and at least one --oidc-allow.")
        for rule in self.admitted:
            if not all(rule.partition("=")):
                raise ValueError(f"--oidc-allow takes CLAIM=VALUE, such as sub=1234, not '{rule}'.")


def _is_web_address(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme in ("http", "https") and bool(parts.hostname) and "#" not in url
