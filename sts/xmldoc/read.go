package xmldoc

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/beevik/etree"

	"hansa/internal/xmltext"
)

// MaxDepth is how deep a document's elements may lie.
const MaxDepth = 64

// The refusals of any document.
var (
	ErrTooDeep = fmt.Errorf("its elements are nested more than %d deep", MaxDepth)
	ErrDTD     = errors.New("it has a document type declaration")
)

// Read parses a stranger's message, which must be one element of bounded depth.
// Comments and processing instructions are dropped, so they cannot cut a value in two.
func Read(message []byte) (*etree.Element, error) {
	return read(xml.NewDecoder(bytes.NewReader(message)))
}

// ReadFile is Read for a message that may have a byte-order mark, or declare another encoding.
func ReadFile(message []byte) (*etree.Element, error) {
	return read(xmltext.NewDecoder(bytes.NewReader(message)))
}

func read(decoder *xml.Decoder) (*etree.Element, error) {
	document := etree.NewDocument()
	for open, depth := &document.Element, 0; ; {
		token, err := decoder.RawToken()
		switch t := token.(type) {
		case xml.Directive:
			return nil, ErrDTD
		case xml.StartElement:
			if depth++; depth > MaxDepth {
				return nil, ErrTooDeep
			}
			if open, err = begin(open, t); err != nil {
				return nil, err
			}
		case xml.EndElement:
			if depth--; depth < 0 || t.Name != (xml.Name{Space: open.Space, Local: open.Tag}) {
				return nil, fmt.Errorf("the end tag %.40s closes no such element", t.Name.Local)
			}
			open = open.Parent()
		case xml.CharData:
			open.CreateText(string(t))
		}
		switch {
		case err == nil:
		case !errors.Is(err, io.EOF):
			return nil, err
		case depth > 0 || len(document.ChildElements()) != 1:
			return nil, errors.New("it is not one XML element")
		default:
			return document.Root(), nil
		}
	}
}

// maxAttributes keeps the search for a repeated one, and for a namespace, short.
const maxAttributes = 64

func begin(parent *etree.Element, start xml.StartElement) (*etree.Element, error) {
	if len(start.Attr) > maxAttributes {
		return nil, fmt.Errorf("an element has more than %d attributes", maxAttributes)
	}
	e := parent.CreateElement(Qualified(start.Name))
	e.Attr = make([]etree.Attr, 0, len(start.Attr))
	for _, a := range start.Attr {
		e.CreateAttr(Qualified(a.Name), a.Value)
	}
	if len(e.Attr) < len(start.Attr) {
		return nil, errors.New("an attribute is repeated")
	}
	return e, nil
}

// Qualified returns a raw token's name as it is written.
func Qualified(name xml.Name) string {
	if name.Space == "" {
		return name.Local
	}
	return name.Space + ":" + name.Local
}

// Child returns the child of e that has a name, or nil if e is nil or has none or
// several. Of two, a reader might take one and a signature cover the other.
func Child(e *etree.Element, namespace, tag string) (found *etree.Element) {
	if e == nil {
		return nil
	}
	for child := range e.ChildElementsSeq() {
		if Is(child, namespace, tag) {
			if found != nil {
				return nil
			}
			found = child
		}
	}
	return found
}

// Text returns all the text directly within e, which may be nil. A comment does not end it.
func Text(e *etree.Element) string {
	var text []byte
	for i := 0; e != nil && i < len(e.Child); i++ {
		if data, ok := e.Child[i].(*etree.CharData); ok {
			text = append(text, data.Data...)
		}
	}
	return string(text)
}

// Value returns the Text of a Child, without the space around it.
func Value(e *etree.Element, namespace, tag string) string {
	return strings.TrimSpace(Text(Child(e, namespace, tag)))
}

// Is reports whether e, which may be nil, has a name.
func Is(e *etree.Element, namespace, tag string) bool {
	return e != nil && e.Tag == tag && e.NamespaceURI() == namespace
}

// Attr returns the value of an attribute with no prefix. e may be nil.
func Attr(e *etree.Element, name string) string {
	for i := 0; e != nil && i < len(e.Attr); i++ {
		if e.Attr[i].Space == "" && e.Attr[i].Key == name {
			return e.Attr[i].Value
		}
	}
	return ""
}

// ParseTime reads a time, which is UTC if it does not say.
func ParseTime(text string) (time.Time, error) {
	text = strings.TrimSpace(text)
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return t, nil
	}
	t, err := time.Parse(time.RFC3339, text+"Z")
	if err != nil {
		return t, fmt.Errorf("%.40q is not a time", text)
	}
	return t, nil
}

// IsTrue reads an XML Schema boolean.
func IsTrue(text string) bool {
	return strings.TrimSpace(text) == "true" || strings.TrimSpace(text) == "1"
}
