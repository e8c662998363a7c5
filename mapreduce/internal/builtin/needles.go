package builtin

import (
	"bytes"
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"strings"
)

// maxNeedles bounds the passes over the input, which must stay quicker than the expression.
const maxNeedles = 32

// needles are texts of which every match of an expression holds one. None means that nothing is known.
type needles struct {
	texts  []string
	folded bool // they are to be looked for whatever the case
}

func (n needles) shortest() int {
	if len(n.texts) == 0 {
		return 0
	}
	return len(slices.MinFunc(n.texts, func(a, b string) int { return len(a) - len(b) }))
}

func needlesOf(tree *syntax.Regexp) (best needles) {
	switch tree.Op {
	case syntax.OpLiteral:
		return literalNeedles(string(tree.Rune), tree.Flags&syntax.FoldCase != 0)
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		for _, sub := range tree.Sub {
			if n := needlesOf(sub); n.shortest() > best.shortest() {
				best = n
			}
		}
	case syntax.OpAlternate:
		for _, sub := range tree.Sub {
			n := needlesOf(sub)
			if best = (needles{append(best.texts, n.texts...), best.folded || n.folded}); n.texts == nil || len(best.texts) > maxNeedles {
				return needles{}
			}
		}
	}
	return best
}

func literalNeedles(text string, folded bool) (n needles) {
	// U+FFFD also matches bytes that are not UTF-8, and only ASCII's cases are one bit apart.
	pieces := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\uFFFD' || folded && r >= 0x80 })
	if len(pieces) == 0 {
		return n
	}
	n = needles{[]string{slices.MaxFunc(pieces, func(a, b string) int { return len(a) - len(b) })}, folded}
	// These two letters have a third form, the kelvin sign and the long s.
	for letters, third := range map[string]string{"Kk": "\u212A", "Ss": "\u017F"} {
		if folded && strings.ContainsAny(n.texts[0], letters) {
			n.texts = append(n.texts, third)
		}
	}
	return n
}

// lower appends text with the bit set that makes a letter small. Other bytes run together too, which
// only lets a line through to the expression.
func lower(out, text []byte) []byte {
	out = append(out, text...)
	rest := out[len(out)-len(text):]
	for ; len(rest) >= 8; rest = rest[8:] {
		binary.LittleEndian.PutUint64(rest, binary.LittleEndian.Uint64(rest)|0x2020202020202020)
	}
	for i := range rest {
		rest[i] |= 0x20
	}
	return out
}

// A search finds needles in one text after another.
type search struct {
	needles [][]byte
	folded  bool
	text    []byte
	at      []int // where each needle is next, or -1 if that is not known yet
}

func (n needles) search() *search {
	s := &search{folded: n.folded, at: make([]int, len(n.texts))}
	for _, text := range n.texts {
		needle := []byte(text)
		if n.folded {
			needle = lower(nil, needle)
		}
		s.needles = append(s.needles, needle)
	}
	return s
}

func (s *search) start(text []byte) {
	if s.folded {
		text = lower(s.text[:0], text)
	}
	s.text = text
	for i := range s.at {
		s.at[i] = -1
	}
}

// next returns the first place from an offset on at which a match can be, or the text's length.
func (s *search) next(from int) int {
	if len(s.needles) == 0 {
		return from
	}
	for i, needle := range s.needles {
		if s.at[i] < from {
			s.at[i] = len(s.text)
			if found := bytes.Index(s.text[from:], needle); found >= 0 {
				s.at[i] = from + found
			}
		}
	}
	return slices.Min(s.at)
}
