// Package config reads Hansa's YAML files strictly, and reports each mistake
// with its file and line.
package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// The limits of a file. The parser's time grows with the square of the depth.
const (
	MaxSize  = 4 << 20
	MaxDepth = 100
)

// An Error is a mistake in one setting.
type Error struct {
	Path string // such as "sites[1].name"
	Err  error
	File string // set by Load and Locate, as is Line
	Line int
}

// Errorf returns the Error for the setting at path.
func Errorf(path, format string, args ...any) error {
	return &Error{Path: path, Err: fmt.Errorf(format, args...)}
}

// Within places err, which may be an Error or nil, below the setting at path.
func Within(path string, err error) error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return &Error{Path: path + "." + e.Path, Err: e.Err}
	}
	return &Error{Path: path, Err: err}
}

func (e *Error) Error() string {
	var where strings.Builder
	switch {
	case e.Line > 0:
		fmt.Fprintf(&where, "%s:%d: ", e.File, e.Line)
	case e.File != "":
		where.WriteString(e.File + ": ")
	}
	if e.Path != "" {
		where.WriteString(e.Path + ": ")
	}
	return where.String() + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// A File is a YAML file that has been decoded.
type File struct {
	name string
	tree ast.Node
}

// Load decodes the YAML file called name into the struct that v points to.
func Load(name string, v any) (*File, error) {
	text, err := read(name, MaxSize)
	if err != nil {
		return nil, err
	}
	tokens := lexer.Tokenize(text)
	if deep := tooDeep(tokens); deep != nil {
		return nil, &Error{File: name, Line: deep.Position.Line, Err: fmt.Errorf("nested more than %d deep", MaxDepth)}
	}
	if at, err := mistyped(tokens); err != nil {
		return nil, &Error{File: name, Line: at.Position.Line, Err: err}
	}
	keepSpelling(tokens)
	parsed, err := parser.Parse(tokens, 0)
	if err != nil {
		return nil, nameSlip(explain(name, err, nil, v), text)
	}
	f := &File{name: name}
	for _, doc := range parsed.Docs {
		switch {
		case doc.Body == nil:
		case f.tree != nil:
			return nil, &Error{File: name, Line: doc.Body.GetToken().Position.Line, Err: errors.New("a second YAML document starts here; keep one in a file")}
		default:
			f.tree = doc.Body
		}
	}
	if f.tree == nil {
		return nil, &Error{File: name, Err: errors.New("the file is empty")}
	}
	unchain(tokens)
	if err := yaml.NodeToValue(f.tree, v, yaml.Strict(), yaml.CustomUnmarshaler(wholeNumber)); err != nil {
		return nil, explain(name, err, f.tree, v)
	}
	return f, nil
}

func read(name string, limit int) (string, error) {
	f, err := os.Open(name)
	if err != nil {
		return "", &Error{Err: err}
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	if err != nil {
		return "", &Error{Err: err}
	} else if len(content) > limit {
		return "", &Error{Err: fmt.Errorf("%s is larger than %d MiB", name, limit>>20)}
	}
	text, err := Text(content)
	if err != nil {
		return "", &Error{File: name, Err: err}
	}
	// The parser counts a CRLF after a comment as two lines.
	return strings.ReplaceAll(text, "\r\n", "\n"), nil
}

// unchain cuts the tokens' links before each value. For each URL, duration or whole number the decoder
// walks all the tokens that it can reach, which would make its time grow with the square of the file.
func unchain(tokens token.Tokens) {
	if slices.ContainsFunc(tokens, func(t *token.Token) bool { return t.Type == token.AliasType }) {
		return // it must reach the anchor
	}
	for _, t := range tokens {
		switch t.Type {
		case token.MappingValueType, token.SequenceEntryType, token.CollectEntryType:
			if t.Next != nil && t.Next.Type != token.LiteralType && t.Next.Type != token.FoldedType { // those need their key
				t.Next.Prev, t.Next = nil, nil
			}
		}
	}
}

func tooDeep(tokens token.Tokens) *token.Token {
	brackets := 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets--
		}
		// "- - - x" nests without brackets or indentation.
		opens := t.Type == token.SequenceEntryType || t.Type == token.MappingKeyType
		if brackets > MaxDepth || opens && t.Position.Column > 2*MaxDepth {
			return t
		}
	}
	return nil
}

// Locate adds the file and line to an error, which may be nil, about the
// file's settings.
func (f *File) Locate(err error) error {
	if err == nil {
		return nil
	}
	located := Error{Err: err}
	if e, ok := errors.AsType[*Error](err); ok {
		located = *e
	}
	located.File = f.name
	// A missing setting is blamed on the nearest one that encloses it.
	for path := located.Path; path != "" && located.Line == 0; path = path[:max(strings.LastIndexAny(path, ".["), 0)] {
		if p, err := yaml.PathString("$." + path); err == nil {
			if node, err := p.FilterNode(f.tree); err == nil && node != nil {
				located.Line = node.GetToken().Position.Line
			}
		}
	}
	return &located
}

// Blank reports whether the setting at path is there with no value, which decodes as if it were not.
func (f *File) Blank(path string) bool {
	p, err := yaml.PathString("$." + path)
	if err != nil {
		return false
	}
	node, err := p.FilterNode(f.tree)
	return err == nil && node != nil && node.Type() == ast.NullType
}

// Resolve makes each path that is set absolute, taking it from the file's folder.
func (f *File) Resolve(paths ...*string) {
	for _, path := range paths {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(f.Dir(), *path)
		}
	}
}

// Dir returns the folder that holds the file.
func (f *File) Dir() string {
	if dir, err := filepath.Abs(filepath.Dir(f.name)); err == nil {
		return dir
	}
	return filepath.Dir(f.name)
}
