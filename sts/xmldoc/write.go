package xmldoc

import (
	"sync"

	"github.com/beevik/etree"
)

// What Canonical XML escapes.
var (
	textEscapes  = [256]string{'&': "&amp;", '<': "&lt;", '>': "&gt;", '\r': "&#xD;"}
	valueEscapes = [256]string{'&': "&amp;", '<': "&lt;", '"': "&quot;", '\t': "&#x9;", '\n': "&#xA;", '\r': "&#xD;"}
)

// Bytes returns an element as text, with the escapes and end tags of Canonical XML.
func Bytes(e *etree.Element) []byte { return Append(make([]byte, 0, size(e)), e) }

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// WithBytes is Bytes for a caller that does not keep the text.
func WithBytes(e *etree.Element, use func(text []byte)) {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	*buffer = Append((*buffer)[:0], e)
	use(*buffer)
}

// addMarkup appends children that are written already, in canonical form. Only this package's functions
// can write such a tree. It holds them as a directive, which Read lets into no other.
func addMarkup(parent *etree.Element, markup string) { parent.CreateDirective(markup) }

// AddEach appends an element for each of so many texts, at the cost of one.
func AddEach(parent *etree.Element, tag string, count int, text func(i int) string) {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	out := (*buffer)[:0]
	for i := range count {
		out = AppendText(append(append(append(out, '<'), tag...), '>'), text(i))
		out = append(append(append(out, "</"...), tag...), '>')
	}
	addMarkup(parent, string(out))
	*buffer = out
}

// size is an element's length before anything is escaped.
func size(e *etree.Element) int {
	n := 2*(len(e.Space)+len(e.Tag)) + len("<:></:>")
	for _, a := range e.Attr {
		n += len(a.Space) + len(a.Key) + len(a.Value) + len(` :=""`)
	}
	for _, child := range e.Child {
		switch child := child.(type) {
		case *etree.Element:
			n += size(child)
		case *etree.CharData:
			n += len(child.Data)
		case *etree.Directive:
			n += len(child.Data)
		}
	}
	return n
}

// Append is Bytes for the end of a buffer.
func Append(out []byte, e *etree.Element) []byte {
	out = appendName(append(out, '<'), e.Space, e.Tag)
	for _, a := range e.Attr {
		out = AppendAttribute(out, a.Space, a.Key, a.Value)
	}
	out = append(out, '>')
	for _, child := range e.Child {
		switch child := child.(type) {
		case *etree.Element:
			out = Append(out, child)
		case *etree.CharData:
			out = AppendText(out, child.Data)
		case *etree.Directive:
			out = append(out, child.Data...)
		}
	}
	return append(appendName(append(out, "</"...), e.Space, e.Tag), '>')
}

// AppendText appends character data in canonical form.
func AppendText[T string | ~[]byte](out []byte, text T) []byte {
	return appendEscaped(out, text, &textEscapes)
}

// AppendAttribute appends a space and an attribute in canonical form.
func AppendAttribute(out []byte, prefix, name, value string) []byte {
	out = append(appendName(append(out, ' '), prefix, name), `="`...)
	return append(appendEscaped(out, value, &valueEscapes), '"')
}

func appendName(out []byte, prefix, name string) []byte {
	if prefix != "" {
		out = append(append(out, prefix...), ':')
	}
	return append(out, name...)
}

func appendEscaped[T string | ~[]byte](out []byte, text T, escapes *[256]string) []byte {
	start := 0
	for i := range len(text) {
		if escape := escapes[text[i]]; escape != "" {
			out, start = append(append(out, text[start:i]...), escape...), i+1
		}
	}
	return append(out, text[start:]...)
}
