"""bursar's own certificate authority, and the certificate that it signs, as the keys of a TLS Secret."""

import contextlib
import ipaddress
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from bursar._servers.tls_files import AUTHORITY, AUTHORITY_KEY, CERTIFICATE, KEY

# cluster-autoscaler reads the authority once, as it starts, so that must outlast many certificates.
_AUTHORITY_LIFE = timedelta(days=3650)
_LIFE = timedelta(days=90)
_RENEWAL = timedelta(days=30)
_CLOCK_SKEW = timedelta(hours=1)
_PEM = serialization.Encoding.PEM

_Pair = tuple[x509.Certificate, ec.EllipticCurvePrivateKey]


def renewed(files: Mapping[str, bytes], names: Collection[str], now: datetime) -> dict[str, bytes]:
    """The same files if they are sound, valid for all the names, and not near their end."""
    authority = _sound_pair(files, AUTHORITY, AUTHORITY_KEY, now, _LIFE)
    served = _sound_pair(files, CERTIFICATE, KEY, now, _RENEWAL)
    known = _names(served[0]) if served else set()
    if authority and served and known >= set(names) and trusts(files[AUTHORITY], files[CERTIFICATE]):
        return dict(files)
    bundle = files.get(AUTHORITY, b"")
    if authority is None:
        authority = _issue(None, (), now)
        # Replicas go on serving the last certificate for a few seconds.
        earlier = [each for each in _certificates(bundle)[:1] if each.not_valid_after_utc > now]
        bundle = b"".join(each.public_bytes(_PEM) for each in (authority[0], *earlier))
    # Another replica may need the names that this one does not.
    certificate, key = _issue(authority, known | set(names), now)
    return {
        CERTIFICATE: certificate.public_bytes(_PEM),
        KEY: _key_bytes(key),
        AUTHORITY: bundle,
        AUTHORITY_KEY: _key_bytes(authority[1]),
    }


def trusts(bundle: bytes, chain: bytes) -> bool:
    for root in _certificates(bundle):
        for certificate in _certificates(chain):
            with contextlib.suppress(ValueError, TypeError, InvalidSignature):
                if certificate != root:
                    certificate.verify_directly_issued_by(root)
                return True
    return False


def _certificates(pem: bytes) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(pem)
    except ValueError:
        return []


def _sound_pair(files: Mapping[str, bytes], name: str, key_name: str, now: datetime, left: timedelta) -> _Pair | None:
    try:
        certificate = x509.load_pem_x509_certificate(files[name])
        key = serialization.load_pem_private_key(files[key_name], None)
    except (KeyError, ValueError, TypeError, UnsupportedAlgorithm):
        return None
    if not isinstance(key, ec.EllipticCurvePrivateKey) or key.public_key() != certificate.public_key():
        return None
    return (certificate, key) if certificate.not_valid_after_utc > now + left else None


def _names(certificate: x509.Certificate) -> set[str]:
    extensions = (each.value for each in certificate.extensions)
    return {str(name.value) for each in extensions if isinstance(each, x509.SubjectAlternativeName) for name in each}


def _issue(authority: _Pair | None, names: Collection[str], now: datetime) -> _Pair:
    """With no authority, makes one."""
    is_authority = authority is None
    key = ec.generate_private_key(ec.SECP256R1())
    serial = x509.random_serial_number()
    common_name = f"bursar-ca-{serial:x}" if is_authority else "bursar"
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
    issuer, signer = (authority[0].subject, authority[1]) if authority else (subject, key)
    end = now + (_AUTHORITY_LIFE if is_authority else _LIFE)
    usage = x509.KeyUsage(True, False, False, False, False, is_authority, is_authority, False, False)
    builder = (
        x509.CertificateBuilder(issuer, subject, key.public_key(), serial, now - _CLOCK_SKEW, end)
        .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )
    if authority:
        builder = builder.add_extension(x509.SubjectAlternativeName(map(_general_name, sorted(names))), critical=False)
        builder = builder.add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    return builder.sign(signer, hashes.SHA256()), key


def _general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _key_bytes(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
