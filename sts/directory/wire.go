package directory

import (
	"bufio"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/go-ldap/ldap/v3"
)

// LDAP's tags (RFC 4511).
const (
	tagEntry            = 0x64
	tagExtendedResponse = 0x78
)

const maxMessage = 16 << 20

var errMalformed = errors.New("the server's answer is not LDAP, or is too large")

// A wire stands between a server and the LDAP library, and keeps the entries of a search from it. The library
// builds a tree of buffers for each and passes it through two goroutines, which for a person
// in 500 groups cost as much as all the rest of a sign-in.
type wire struct {
	net.Conn
	in      *bufio.Reader
	passing []byte // what the library has yet to read of a message

	mu      sync.Mutex
	entries []*ldap.Entry
}

func newWire(conn net.Conn) *wire { return &wire{Conn: conn, in: bufio.NewReader(conn)} }

func (w *wire) Read(p []byte) (int, error) {
	for len(w.passing) == 0 {
		message, err := readMessage(w.in)
		if err != nil {
			return 0, err
		}
		tag, operation := operationOf(message)
		if tag != tagEntry {
			w.passing = message
			break
		}
		entry, ok := parseEntry(string(operation))
		w.mu.Lock()
		w.entries = append(w.entries, entry)
		ok = ok && len(w.entries) <= MaxValues+1
		w.mu.Unlock()
		if !ok {
			return 0, errMalformed
		}
	}
	n := copy(p, w.passing)
	w.passing = w.passing[n:]
	return n, nil
}

// take returns the entries since the last call. A connection has one request at a time, so they are that one's.
func (w *wire) take() (entries []*ldap.Entry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	entries, w.entries = w.entries, nil
	return entries
}

func readMessage(in *bufio.Reader) ([]byte, error) {
	start, err := in.Peek(7) // no message is shorter
	if err != nil {
		return nil, err
	}
	header, length := measure(start)
	if header == 0 || length > maxMessage {
		return nil, errMalformed
	}
	message := make([]byte, header+length)
	_, err = io.ReadFull(in, message)
	return message, err
}

// measure returns the sizes of the first element's header and content, or zeros.
// Active Directory pads its lengths, which DER's parsers refuse.
func measure[T string | []byte](text T) (header, length int) {
	if len(text) < 2 {
		return 0, 0
	} else if text[1] < 0x80 {
		return 2, int(text[1])
	}
	if header = 2 + int(text[1]&0x7f); header == 2 || header > min(len(text), 6) {
		return 0, 0
	}
	for i := 2; i < header; i++ {
		length = min(length, maxMessage>>7)<<8 | int(text[i])
	}
	return header, length
}

// next splits the first element off. Its tag is 0 if there is no whole one.
func next[T string | []byte](text T) (tag byte, content, rest T) {
	header, length := measure(text)
	if header == 0 || length > len(text)-header {
		return 0, text[:0], text[:0]
	}
	return text[0], text[header : header+length], text[header+length:]
}

func operationOf(message []byte) (tag byte, content []byte) {
	_, content, _ = next(message)
	_, _, content = next(content) // after the message's id
	tag, content, _ = next(content)
	return tag, content
}

// parseEntry leaves ByteValues out. The values share the memory of text.
func parseEntry(text string) (*ldap.Entry, bool) {
	_, name, text := next(text)
	tag, attributes, _ := next(text)
	entry, ok := &ldap.Entry{DN: name}, tag != 0
	for ok && attributes != "" {
		var attribute, values, value string
		_, attribute, attributes = next(attributes)
		_, name, attribute = next(attribute)
		tag, values, _ = next(attribute)
		parsed := &ldap.EntryAttribute{Name: name}
		for tag != 0 && values != "" {
			tag, value, values = next(values)
			parsed.Values = append(parsed.Values, value)
		}
		entry.Attributes, ok = append(entry.Attributes, parsed), tag != 0
	}
	return entry, ok
}

// startTLS asks for TLS on a new connection. The library's own would put its TLS above the wire.
func startTLS(conn net.Conn) error {
	if _, err := io.WriteString(conn, "\x30\x1d\x02\x01\x01\x77\x18\x80\x161.3.6.1.4.1.1466.20037"); err != nil {
		return err
	}
	message, err := readMessage(bufio.NewReader(conn))
	if err != nil {
		return err
	}
	tag, response := operationOf(message)
	if _, code, _ := next(response); tag != tagExtendedResponse || string(code) != "\x00" {
		return errors.New("the server does not offer StartTLS, and no password goes to it without")
	}
	return nil
}
