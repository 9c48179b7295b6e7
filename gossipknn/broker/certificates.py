"""A network's own certificate authority, and the certificate that it gives its brokers."""

import ipaddress
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

# Only invitations trust the authority, and a network should not stop on a day that none recall.
LIFETIME = timedelta(days=20 * 365)
CLOCK_ERROR = timedelta(days=2)


class Credential(NamedTuple):
    """Both as PEM."""

    certificate: str
    key: str


def new_authority() -> Credential:
    key, name = _new_key(), x509.Name.from_rfc4514_string("CN=gossipknn authority")
    signs_only_certificates = x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    draft = (
        _draft(key, name, issuer=name)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(signs_only_certificates, critical=True)
    )
    return _signed(draft, key, signer=key)


def broker_credential(authority: Credential, hostnames: Iterable[str]) -> Credential:
    issuer = x509.load_pem_x509_certificate(authority.certificate.encode()).subject
    signer = serialization.load_pem_private_key(authority.key.encode(), password=None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    key = _new_key()
    # The brokers of a cluster are each other's clients.
    uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    draft = (
        _draft(key, x509.Name.from_rfc4514_string("CN=gossipknn broker"), issuer)
        .add_extension(x509.SubjectAlternativeName(map(_general_name, hostnames)), critical=False)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
    )
    return _signed(draft, key, signer)


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _general_name(hostname: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(hostname))
    except ValueError:
        return x509.DNSName(hostname.encode("idna").decode())


def _draft(
    key: ec.EllipticCurvePrivateKey, subject: x509.Name, issuer: x509.Name
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        issuer_name=issuer,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - CLOCK_ERROR,
        not_valid_after=now + LIFETIME,
    )


def _signed(
    draft: x509.CertificateBuilder,
    key: ec.EllipticCurvePrivateKey,
    signer: ec.EllipticCurvePrivateKey,
) -> Credential:
    # From Python 3.13 on, a certificate without these two is refused.
    subject_id = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    signer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    draft = draft.add_extension(subject_id, critical=False).add_extension(signer_id, critical=False)
    pem = serialization.Encoding.PEM
    return Credential(
        draft.sign(signer, hashes.SHA256()).public_bytes(pem).decode(),
        key.private_bytes(
            pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        ).decode(),
    )
