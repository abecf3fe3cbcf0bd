"""The keys of a TLS Secret, which are also the names of its files. Apart from `x509`, which is slow to import."""

CERTIFICATE = "tls.crt"
KEY = "tls.key"
AUTHORITY = "ca.crt"
AUTHORITY_KEY = "ca.key"
