#!/usr/bin/env python3
"""Decrypts a chunkcrypt container without chunkcrypt or Node.

It needs Python 3.8 or later and two packages, cryptography and PyNaCl. An SSH key that has a
passphrase needs a third, bcrypt.

    pip install cryptography pynacl bcrypt
    python3 decrypt.py [--id ID] [--signer FILE] KEY_FILE [CONTEXT] < backup.tar.ccr > backup.tar

KEY_FILE holds a secret key, an X25519 private key, an age identity or an OpenSSH Ed25519 private
key, and may come from "keygen --protect". For a container that has a password, pass - as KEY_FILE.
A password or a passphrase is taken from CHUNKCRYPT_PASSWORD, or else asked for on the terminal.
Post-quantum keys and key services do not work here.

With --id, a container that a vault stored under another id is refused, as the vault refuses it.
With --signer, a container is refused unless a key in FILE signed it. FILE has lines of the form
"ssh-ed25519 AAAA... comment". Without it, signatures are checked, but any signer is accepted.

Keep the output only if the exit code is 0. docs/format.md specifies the bytes that are read here.
"""

import base64
import getpass
import hashlib
import hmac
import io
import itertools
import json
import os
import re
import struct
import sys
import unicodedata
import warnings

try:
    from cryptography.exceptions import InvalidTag, UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.hkdf import HKDF
    from nacl.bindings import crypto_scalarmult, crypto_scalarmult_base, crypto_secretbox_open
    from nacl.exceptions import CryptoError
    from nacl.pwhash import argon2id
    from nacl.signing import SigningKey, VerifyKey
except ImportError as import_error:
    sys.exit(f"decrypt.py: {import_error}. Install what it needs with: pip install cryptography pynacl bcrypt")

MAGIC = b"\x89CCR\r\n\x1a\n"
SECRET, PASSWORD, X25519, POST_QUANTUM, SERVICE = 1, 2, 3, 4, 5
BOUND, SIGNED = 1, 2
SLOT_SIZES = {SECRET: 72, PASSWORD: 88, X25519: 88, POST_QUANTUM: 1176}

BECH32, BECH32M = 1, 0x2BC830A3
# For each prefix of a key's text: its slot type, and the value that its checksum must equal.
KEY_PREFIXES = {"cckey": (SECRET, BECH32M), "ccpriv": (X25519, BECH32M), "age-secret-key-": (X25519, BECH32)}
SSH_KEY = re.compile(r"-----BEGIN OPENSSH PRIVATE KEY-----([^-]*)-----END OPENSSH PRIVATE KEY-----")

EXPLANATIONS = {
    "NOT_A_CONTAINER": "Standard input is not a chunkcrypt container.",
    "TRUNCATED": "The container is truncated.",
    "UNSUPPORTED": "The container uses a feature that this script does not support.",
    "HEADER_DAMAGED": "The container's header is damaged.",
    "CHUNK_DAMAGED": "A chunk failed authentication. The output ends before that chunk.",
    "END_DAMAGED": "The container is truncated, or its end is damaged.",
    "WRONG_KEY": "That key or password does not open it.",
    "WRONG_CONTEXT": "The context is not the one with which the container was written.",
    "BAD_SIGNATURE": "The container is unsigned, forged, or signed by another key.",
    "LIMIT": "The container exceeds a limit of the format.",
    "INVALID_KEY": "The key file holds something that is not a secret or private key, or is mistyped.",
}


def exit_with_error(code, explanation=None):
    sys.exit(f"decrypt.py: {code}: {explanation or EXPLANATIONS[code]}")


def require(condition, code, explanation=None):
    if not condition:
        exit_with_error(code, explanation)


def sha256(data):
    return hashlib.sha256(data).digest()


def hkdf(secret, salt, label):
    return HKDF(SHA256(), 32, salt, b"chunkcrypt v1 " + label).derive(secret)


def open_gcm(key, nonce, sealed):
    try:
        return AESGCM(key).decrypt(nonce, sealed, None)
    except InvalidTag:
        return None


def read_header(source):
    header = source.read(53)
    require(header[:8] == MAGIC, "NOT_A_CONTAINER")
    require(len(header) == 53, "TRUNCATED")
    version, cipher, flags, chunk_size, length, count = struct.unpack(">8xBBHI32xIB", header)
    require(version == 1, "UNSUPPORTED")
    require(100 <= length <= 2**20, "HEADER_DAMAGED")
    header += source.read(length - 53)
    require(len(header) == length, "TRUNCATED")
    require(sha256(header[:-8])[:8] == header[-8:], "HEADER_DAMAGED")
    require(cipher in (1, 2, 3) and flags <= BOUND | SIGNED, "UNSUPPORTED")
    require(512 <= chunk_size <= 2**24 and count > 0, "HEADER_DAMAGED")
    remaining = header[53:-40]

    def read_field(size):
        nonlocal remaining
        require(size <= len(remaining), "HEADER_DAMAGED")
        field, remaining = remaining[:size], remaining[size:]
        return field

    slots = [(read_field(1)[0], read_field(int.from_bytes(read_field(2), "big"))) for _ in range(count)]
    for kind, body in slots:
        require(len(body) == SLOT_SIZES.get(kind, len(body)), "HEADER_DAMAGED")
        require(kind != SERVICE or (body and len(body) > body[0]), "HEADER_DAMAGED")
    metadata = read_field(int.from_bytes(read_field(4), "big"))
    require((not metadata or 28 <= len(metadata) <= 65536) and not any(remaining), "HEADER_DAMAGED")
    return header, cipher, flags, chunk_size, slots, metadata


def derive_slot_secret(kind, key, body):
    if kind == PASSWORD:
        memory, passes = struct.unpack(">II", body[:8])
        return argon2id.kdf(32, key, body[8:24], passes, memory * 1024)
    try:
        return key if kind == SECRET else crypto_scalarmult(key, body[8:40]) + crypto_scalarmult_base(key)
    except CryptoError:
        return None


def find_file_key(keys, slots, binding, bound):
    id_matched = False
    for kind, key in keys:
        bodies = [body for other, body in slots if other == kind]
        if kind == PASSWORD:
            costs = [struct.unpack(">II", body[:8]) for body in bodies]
            require(len(costs) <= 4 and all(8 <= m <= 2**20 and 1 <= p <= 16 for m, p in costs), "LIMIT")
        else:
            key_id = hkdf(key if kind == SECRET else crypto_scalarmult_base(key), b"", b"key id")[:8]
            bodies = [body for body in bodies if body[:8] == key_id]
            id_matched |= bool(bodies)
        for body in bodies:
            secret = derive_slot_secret(kind, key, body)
            label = b"slot" + bytes([kind]) + sha256(body[:-48])
            if file_key := secret and open_gcm(hkdf(secret, binding, label), bytes(12), body[-48:]):
                return file_key
    require(not (bound and id_matched), "WRONG_CONTEXT")
    require(any(1 <= kind <= 5 for kind, _ in slots), "UNSUPPORTED")
    exit_with_error("WRONG_KEY")


class FloatText(float):
    """A number that keeps its JSON text, because Python and JavaScript format numbers differently."""

    def __init__(self, text):
        self.text = text


def parse_metadata(data):
    try:
        fields = json.loads(data.decode(), parse_constant=int, parse_float=FloatText)
    except (ValueError, RecursionError):
        fields = None
    require(isinstance(fields, dict), "HEADER_DAMAGED")
    return fields


def format_json(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{format_json(name)}:{format_json(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(format_json, value)) + "]"
    return value.text if isinstance(value, FloatText) else json.dumps(value, ensure_ascii=False)


def verify_signature(public_key, namespace, message, signature):
    fields = (namespace, b"", b"sha256", sha256(message))
    signed_data = b"SSHSIG" + b"".join(struct.pack(">I", len(field)) + field for field in fields)
    try:
        VerifyKey(public_key).verify(signed_data, signature)
    except (CryptoError, ValueError):
        exit_with_error("BAD_SIGNATURE")


def verify_metadata(fields, binding):
    """Returns the public key that signed the metadata."""
    try:
        public_key, signature = (base64.b64decode(fields["signature"][name]) for name in ("key", "value"))
    except (KeyError, TypeError, ValueError):
        exit_with_error("BAD_SIGNATURE")
    signed = {name: fields[name] for name in ("name", "type", "modified", "mode", "user", "import") if name in fields}
    if isinstance(signed.get("import"), dict):
        signed["import"] = {name: value for name, value in signed["import"].items() if name != "digest"}
    message = binding + format_json(signed).encode("utf-8", "backslashreplace")
    verify_signature(public_key, b"chunkcrypt-metadata", message, signature)
    return public_key


def open_frame(cipher, key, mac_key, nonce, frame):
    if cipher == 3:
        return open_gcm(key, nonce, frame)
    if cipher == 2:
        if not hmac.compare_digest(hmac.digest(mac_key, nonce + frame[:-16], "sha256")[:16], frame[-16:]):
            return None
        return Cipher(algorithms.AES(key), modes.CTR(nonce + bytes(4))).decryptor().update(frame[:-16])
    try:
        return crypto_secretbox_open(frame, nonce + bytes(12), key)
    except CryptoError:
        return None


def decrypt(source, keys, context, expected_id=None, signers=None):
    """Yields each chunk after its tag, and its signature if it has one, has been checked."""
    header, cipher, flags, chunk_size, slots, metadata = read_header(source)
    bound, overhead = bool(flags & BOUND), 80 if flags & SIGNED else 16
    require(bound == bool(context), "WRONG_CONTEXT")
    binding = sha256(header[:48] + context)
    file_key = find_file_key(keys, slots, binding, bound)
    labels = (b"header", b"metadata", b"payload", b"payload mac")
    header_key, metadata_key, key, mac_key = (hkdf(file_key, binding, label) for label in labels)
    require(hmac.compare_digest(hmac.digest(header_key, header[:-40], "sha256"), header[-40:-8]), "HEADER_DAMAGED")
    fields = parse_metadata(open_gcm(metadata_key, metadata[:12], metadata[12:]) or b"") if metadata else {}
    signer = verify_metadata(fields, binding) if flags & SIGNED else None
    require(signers is None or signer in signers, "BAD_SIGNATURE")
    has_expected_id = expected_id is None or fields.get("id", expected_id) == expected_id
    require(has_expected_id, "WRONG_CONTEXT", "The container was stored under another id.")
    for index in itertools.count():
        frame = source.read(chunk_size + overhead)
        last = len(frame) < chunk_size + overhead
        require(len(frame) >= overhead, "TRUNCATED")
        nonce = struct.pack(">QI", index, last)
        chunk = open_frame(cipher, key, mac_key, nonce, frame)
        require(chunk is not None, "END_DAMAGED" if last else "CHUNK_DAMAGED")
        if signer:
            chunk, signature = chunk[:-64], chunk[-64:]
            verify_signature(signer, b"chunkcrypt-frame", binding + nonce + chunk, signature)
        require(index * chunk_size + len(chunk) <= 2**50, "LIMIT")
        yield chunk
        if last:
            return


def read_password(prompt):
    if os.environ.get("CHUNKCRYPT_PASSWORD"):
        return os.environ["CHUNKCRYPT_PASSWORD"]
    # Without a terminal, getpass would warn and then read standard input, which is the container.
    warnings.simplefilter("error", getpass.GetPassWarning)
    try:
        return getpass.getpass(prompt)
    except getpass.GetPassWarning:
        exit_with_error("USAGE", "A password is needed, and there is no terminal to ask on. Set CHUNKCRYPT_PASSWORD.")


def read_password_key(prompt):
    return PASSWORD, unicodedata.normalize("NFC", read_password(prompt)).encode()


def parse_key(text):
    """Returns the slot type and the 32 bytes of a key in hex, Bech32 or Bech32m, in lower case."""
    if re.fullmatch("[0-9a-f]{64}", text):
        return SECRET, bytes.fromhex(text)
    is_post_quantum = text.startswith(("ccprivpq1", "age-secret-key-pq-1"))
    require(not is_post_quantum, "INVALID_KEY", "This script cannot use a post-quantum key. Use another of the keys.")
    match = re.fullmatch(f"({'|'.join(KEY_PREFIXES)})1([02-9ac-hj-np-z]{{58}})", text)
    require(match, "INVALID_KEY")
    kind, checksum = KEY_PREFIXES[match[1]]
    prefix, words = match[1].encode(), ["qpzry9x8gf2tvdw0s3jn54khce6mua7l".index(c) for c in match[2]]
    check = 1
    for word in [c >> 5 for c in prefix] + [0] + [c & 31 for c in prefix] + words:
        top, check = check >> 25, (check & 0x1FFFFFF) << 5 ^ word
        for bit, generator in enumerate((0x3B6A57B2, 0x26508E6D, 0x1EA119FA, 0x3D4233DD, 0x2A1462B3)):
            check ^= generator * (top >> bit & 1)
    require(check == checksum, "INVALID_KEY")
    number = int("".join(f"{word:05b}" for word in words[:-6])[:256], 2)
    return kind, number.to_bytes(32, "big")


def parse_ssh_key(encoded):
    """Returns the X25519 key that an OpenSSH Ed25519 private key converts to."""
    armored = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{''.join(encoded.split())}\n-----END OPENSSH PRIVATE KEY-----\n"
    try:
        # The key type is not encrypted, so an unsupported key is rejected before the passphrase prompt.
        is_ed25519 = b"\0\0\0\x0bssh-ed25519\0" in base64.b64decode(encoded)
        require(is_ed25519, "INVALID_KEY", "Of SSH keys, only Ed25519 keys open a container.")
        try:
            key = serialization.load_ssh_private_key(armored.encode(), None)
        except (TypeError, ValueError) as error:
            if "password" not in str(error).lower():
                raise
            key = serialization.load_ssh_private_key(armored.encode(), read_password("Passphrase: ").encode())
    except UnsupportedAlgorithm as error:
        exit_with_error("INVALID_KEY", f"Cannot read the SSH key ({error}). A passphrase needs: pip install bcrypt")
    except (ValueError, InvalidTag):
        exit_with_error("WRONG_KEY", "The SSH key's passphrase is wrong, or the key is damaged.")
    raw = serialization.Encoding.Raw, serialization.PrivateFormat.Raw, serialization.NoEncryption()
    return X25519, bytes(SigningKey(key.private_bytes(*raw)).to_curve25519_private_key())


def read_key_file(path):
    try:
        with open(path, "rb") as file:
            data = file.read()
    except OSError as error:
        # The message omits the path, in case a key was passed as KEY_FILE.
        exit_with_error("IO_FAILED", f"Cannot read the key file: {error.strerror}.")
    if data.startswith(MAGIC):
        data = b"".join(decrypt(io.BytesIO(data), [read_password_key("Password for the key file: ")], b""))
    # Notepad and Windows PowerShell save text as UTF-16, or with a byte order mark.
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    lines = [line.strip().lower() for line in SSH_KEY.sub("", text).splitlines()]
    keys = [parse_key(line) for line in lines if line and not line.startswith("#")]
    keys += [parse_ssh_key(encoded) for encoded in SSH_KEY.findall(text)]
    require(keys, "INVALID_KEY", "The key file holds no key.")
    return keys


def read_signers(path):
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            blobs = re.findall(r"^\s*ssh-ed25519\s+(AAAAC3NzaC1lZDI1NTE5AAAAI[A-Za-z0-9+/]{43})", file.read(), re.M)
    except OSError as error:
        exit_with_error("IO_FAILED", f"Cannot read the signers' file: {error.strerror}.")
    require(blobs, "INVALID_KEY", "The signers' file holds no ssh-ed25519 key.")
    return [base64.b64decode(blob)[-32:] for blob in blobs]


def main(key_file, context="", *, expected_id=None, signer_file=None):
    signers = None if signer_file is None else read_signers(signer_file)
    keys = [read_password_key("Password: ")] if key_file == "-" else read_key_file(key_file)
    sys.stdout.buffer.writelines(decrypt(sys.stdin.buffer, keys, context.encode(), expected_id, signers))


if __name__ == "__main__":
    arguments, options = sys.argv[1:], {}
    while len(arguments) > 1 and arguments[0] in ("--id", "--signer"):
        options[arguments[0]], arguments = arguments[1], arguments[2:]
    if len(arguments) not in (1, 2) or arguments[0] in ("-h", "--help", "--id", "--signer"):
        sys.exit(__doc__)
    main(*arguments, expected_id=options.get("--id"), signer_file=options.get("--signer"))
