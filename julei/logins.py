"""Which server to use, and with which token. A token only goes to the server that it was given for."""

import json
import os
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from julei.errors import ConfigurationError


@dataclass(frozen=True)
class Login:
    url: str
    token: str = field(repr=False)


def find_login(url: str | None = None, token: str | None = None) -> Login:
    """Arguments come first, then JULEI_URL and JULEI_TOKEN, then what `julei login` saved."""
    env_url, env_token = os.environ.get("JULEI_URL"), os.environ.get("JULEI_TOKEN")
    if not (url or env_url or token) and env_token:
        raise ConfigurationError("JULEI_TOKEN is set, but not JULEI_URL. Set it to the server's address.")
    url = url or env_url or next(iter(_saved_tokens()), None)
    if not url:
        raise ConfigurationError(
            "No server is configured. Run `julei login URL`, or set JULEI_URL and JULEI_TOKEN."
        )
    url = normal_url(url)
    if not token and env_token and (not env_url or normal_url(env_url) == url):
        token = env_token
    token = (token or _saved_tokens().get(url, "")).strip()
    if not token:
        raise ConfigurationError(f"There is no token for {url}. Run `julei login {url}`, or set JULEI_TOKEN.")
    if not re.fullmatch(r"[!-~]+", token):
        raise ConfigurationError("The token has spaces or other stray characters. Copy it again.")
    return Login(url, token)


def is_configured() -> bool:
    """Whether the user has configured a server, even incompletely."""
    return bool(os.environ.get("JULEI_URL") or os.environ.get("JULEI_TOKEN") or _saved_tokens())


def normal_url(url: str) -> str:
    """One spelling for each server, with no slash at the end. A proxy's sub-path is kept."""
    url = url.strip()
    if re.match(r"(localhost|127\.0\.0\.1|\[::1\])([:/]|$)", url):
        url = f"http://{url}"
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or parts.query or parts.fragment or "@" in parts.netloc or not url.isprintable():
        raise ConfigurationError(
            "A server's address looks like https://lab.example/julei or http://localhost:8000, "
            "with no user name or query."
        )
    return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"


def logins_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "julei" / "logins.json"


def save_login(login: Login) -> None:
    """Remember the token, and make its server the default."""
    others = {url: token for url, token in _saved_tokens().items() if url != login.url}
    _save_tokens({login.url: login.token, **others})


def forget_login(url: str | None = None) -> str | None:
    """Forget this server, or else the default one. Returns its address, if it was known."""
    tokens = _saved_tokens()
    url = normal_url(url) if url else next(iter(tokens), None)
    if url not in tokens:
        return None
    _save_tokens({other: token for other, token in tokens.items() if other != url})
    return url


def _saved_tokens() -> dict[str, str]:
    """By server, with the default first."""
    path = logins_file()
    try:
        tokens = json.loads(path.read_text())
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise ConfigurationError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError:
        tokens = None
    if not isinstance(tokens, dict) or not all(isinstance(token, str) for token in tokens.values()):
        raise ConfigurationError(f"{path} is damaged. Delete it, and run `julei login` again.")
    return tokens


def _save_tokens(tokens: dict[str, str]) -> None:
    path = logins_file()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A temporary file has mode 0600 from its first byte.
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        json.dump(tokens, file, indent=2)
    Path(file.name).replace(path)
