"""A Dask port runs code for whoever reaches it, so each requires this server's certificate."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from distributed.security import Security

from service.storage.directory import write_secret

# `Security.temporary()` lasts a year, which a server's uptime may exceed.
_LIFETIME = timedelta(days=50 * 365)


def cluster_security(key_file: Path) -> Security:
    if not key_file.exists():
        write_secret(key_file, _self_signed_pem())
    roles = {f"tls_{role}_cert": str(key_file) for role in ("client", "scheduler", "worker")}
    return Security(require_encryption=True, tls_ca_file=str(key_file), **roles)


def _self_signed_pem() -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "julei-cluster")])
    yesterday = datetime.now(UTC) - timedelta(days=1)  # Tolerates a clock that is later set back.
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(yesterday)
        .not_valid_after(yesterday + _LIFETIME)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return private + certificate.public_bytes(Encoding.PEM)
