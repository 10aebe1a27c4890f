"""The broker's guarded listeners, with certificates that are made for one run."""

import trustme

USER, PASSWORD = "learner", "correct-horse-7"
# A listener's name, and its protocol. The one with plain SSL wants a client's certificate.
LISTENERS = {"LOGIN": "SASL_SSL", "MUTUAL": "SSL"}

_MODULES = "org.apache.kafka.common.security"
_SCRAM = f"{_MODULES}.scram.ScramLoginModule required;"


def secured():
    """An authority, and the broker's settings."""
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    return authority, {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.key": _one_line(pkcs8(certificate)),
        "ssl.keystore.certificate.chain": _one_line(certificate.cert_chain_pems[0].bytes()),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.certificates": _one_line(authority.cert_pem.bytes()),
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.login.oauthbearer.sasl.jaas.config": (  # takes tokens that are not signed
            f"{_MODULES}.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker";'
        ),
        "listener.name.login.plain.sasl.jaas.config": (
            f'{_MODULES}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
        ),
        "listener.name.login.scram-sha-256.sasl.jaas.config": _SCRAM,
        "listener.name.login.scram-sha-512.sasl.jaas.config": _SCRAM,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
        "super.users": "User:ANONYMOUS",
    }


def pkcs8(certificate, password=None):
    """A certificate's private key, in the one form that Java reads."""
    from cryptography.hazmat.primitives import serialization as forms

    key = forms.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    lock = forms.BestAvailableEncryption(password.encode()) if password else forms.NoEncryption()
    return key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, lock)


def _one_line(pem):
    return pem.decode().replace("\n", " ")
