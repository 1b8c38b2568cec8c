"""Throwaway certificates for loopback."""

import datetime
import ipaddress
import ssl
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


@dataclass(frozen=True)
class Certificates:
    ca: Path
    cert: Path
    key: Path

    def server_context(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.cert, self.key)
        return context

    def client_context(self):
        context = ssl.create_default_context(cafile=self.ca)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return context


def issue(folder, name):
    """A new CA and a server certificate. They lack key identifiers: Go accepts that, so the Job must."""
    ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    addresses = [x509.IPAddress(ipaddress.ip_address(address)) for address in ("127.0.0.1", "::1")]
    ca = _signed(f"{name}-ca", f"{name}-ca", ca_key, ca_key, x509.BasicConstraints(ca=True, path_length=None))
    cert = _signed(name, f"{name}-ca", key, ca_key, x509.SubjectAlternativeName(addresses))
    files = Certificates(*(Path(folder, f"{name}{suffix}") for suffix in ("-ca.crt", ".crt", ".key")))
    pem = serialization.Encoding.PEM
    files.ca.write_bytes(ca.public_bytes(pem))
    files.cert.write_bytes(cert.public_bytes(pem))
    key_format = serialization.PrivateFormat.TraditionalOpenSSL
    files.key.write_bytes(key.private_bytes(pem, key_format, serialization.NoEncryption()))
    return files


def _signed(subject, issuer, key, issuer_key, extension):
    now = datetime.datetime.now(datetime.UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string(f"CN={subject}"))
        .issuer_name(x509.Name.from_rfc4514_string(f"CN={issuer}"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(hours=1))
        .not_valid_after(now + datetime.timedelta(days=7))
        .add_extension(extension, critical=False)
        .sign(issuer_key, hashes.SHA256())
    )
