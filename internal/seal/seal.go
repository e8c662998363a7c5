// Package seal encrypts keys and secrets at rest under one master key, which
// lives in a file outside the database.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
)

const keySize = 32

// Box seals and opens with AES-256-GCM.
type Box struct {
	master []byte
	aead   cipher.AEAD
}

// NewKey returns a new master key, as the text of its file.
func NewKey() string {
	key := make([]byte, keySize)
	_, _ = rand.Read(key) // never fails
	return hex.EncodeToString(key) + "\n"
}

// New returns the Box for a key that NewKey made.
func New(key string) (*Box, error) {
	raw, err := hex.DecodeString(strings.TrimSpace(key))
	if err != nil || len(raw) != keySize {
		return nil, fmt.Errorf("a master key is %d hexadecimal digits", 2*keySize)
	}
	b := &Box{master: raw}
	block, err := aes.NewCipher(b.Derive("sealing"))
	if err != nil {
		return nil, err
	}
	b.aead, err = cipher.NewGCMWithRandomNonce(block)
	return b, err
}

// Derive returns a key for one purpose, the same wherever the master key is.
func (b *Box) Derive(purpose string) []byte {
	key, _ := hkdf.Expand(sha256.New, b.master, purpose, keySize) // it fails only for far longer keys
	return key
}

// Fingerprint tells master keys apart, and gives nothing of them away.
func (b *Box) Fingerprint() string { return hex.EncodeToString(b.Derive("fingerprint")[:8]) }

// Load returns the Box for the key in a file.
func Load(path string) (*Box, error) {
	key, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the master key: %w", err)
	}
	box, err := New(string(key))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return box, nil
}

// Seal encrypts secret. The label says what it is and whose, so that a sealed
// value cannot be moved to another row.
func (b *Box) Seal(label string, secret []byte) []byte {
	return b.aead.Seal(nil, nil, secret, []byte(label))
}

// Open decrypts what Seal made under the same label.
func (b *Box) Open(label string, sealed []byte) ([]byte, error) {
	secret, err := b.aead.Open(nil, nil, sealed, []byte(label))
	if err != nil {
		return nil, errors.New("cannot decrypt " + label + ": the master key is not the one this database was made with")
	}
	return secret, nil
}
