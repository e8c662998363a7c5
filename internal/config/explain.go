package config

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"
)

// explain rewords a decoder's error. The library's own text names Go types and
// quotes nearby lines, which may hold a secret.
func explain(name string, err error, tree ast.Node, v any) error {
	cause, ok := errors.AsType[yaml.Error](err)
	if !ok || cause.GetToken() == nil {
		// A value's own decoder knows no position, but it quotes the value.
		e := &Error{File: name, Err: err}
		if strings.Contains(err.Error(), "does not implemented Unmarshaler") { // all that the library says of it
			e.Err = errors.New("a URL, size or duration is given as a list or as settings; give a single value")
		}
		if node := find(tree, func(t *token.Token) bool { return strings.Contains(err.Error(), strconv.Quote(t.Value)) }); node != nil {
			e.Line, e.Path = node.GetToken().Position.Line, pathOf(tree, node.GetToken())
		}
		return e
	}
	at := cause.GetToken()
	e := &Error{File: name, Line: at.Position.Line, Err: errors.New(cause.GetMessage())}
	if _, ok := errors.AsType[*yaml.UnknownFieldError](err); ok {
		e.Err = fmt.Errorf("unknown setting %q%s", at.Value, suggest(at.Value, reflect.TypeOf(v)))
	}
	if mismatch, ok := errors.AsType[*yaml.TypeError](err); ok {
		e.Path, e.Err = pathOf(tree, at), fmt.Errorf("should be %s", describe(mismatch.DstType))
		if mismatch.DstType.Kind() == reflect.String { // within braces, the parser splits a URL at its port
			e.Err = errors.New("should be text; put it in quotes if it holds a colon or a bracket")
		}
	}
	if mismatch, ok := errors.AsType[*yaml.UnexpectedNodeTypeError](err); ok {
		want := "a single value"
		switch mismatch.Expected {
		case ast.SequenceType:
			want = "a list, such as [a, b]"
		case ast.MappingType:
			want = "settings, such as {name: value}"
		}
		e.Path, e.Err = pathOf(tree, at), fmt.Errorf("should be %s", want)
	}
	return e
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Pointer:
		return describe(t.Elem())
	case reflect.String:
		return "text"
	case reflect.Bool:
		return "true or false"
	case reflect.Float64:
		return "a number, such as 0.09"
	case reflect.Int, reflect.Int64:
		return "a whole number"
	case reflect.Slice:
		return "a list"
	}
	return "another kind of value"
}

type finder struct {
	test  func(*token.Token) bool
	found ast.Node
}

func (f *finder) Visit(node ast.Node) ast.Visitor {
	if f.found == nil && node != nil && node.GetToken() != nil && f.test(node.GetToken()) {
		f.found = node
	}
	return f
}

// find returns the first node whose token passes a test, or nil.
func find(tree ast.Node, test func(*token.Token) bool) ast.Node {
	f := &finder{test: test}
	ast.Walk(f, tree)
	return f.found
}

func pathOf(tree ast.Node, at *token.Token) string {
	if node := find(tree, func(t *token.Token) bool { return t == at }); node != nil {
		return strings.TrimLeft(node.GetPath(), "$.")
	}
	return ""
}

// suggest names the setting that a mistyped key most likely stands for.
func suggest(key string, t reflect.Type) string {
	hint, nearest := "", 3
	for _, known := range keys(t, map[reflect.Type]bool{}) {
		if known == key {
			return " here; check its indentation"
		}
		if d := levenshtein.ComputeDistance(strings.ToLower(key), known); d < nearest {
			hint, nearest = fmt.Sprintf("; did you mean %q?", known), d
		}
	}
	return hint
}

func keys(t reflect.Type, seen map[reflect.Type]bool) []string {
	if seen[t] { // a job's steps are jobs
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return keys(t.Elem(), seen)
	case reflect.Struct:
		var all []string
		for field := range t.Fields() {
			tag, ok := field.Tag.Lookup("yaml")
			if !ok {
				tag, ok = field.Tag.Lookup("json")
			}
			if name, _, _ := strings.Cut(tag, ","); ok && name != "-" {
				if name != "" {
					all = append(all, name)
				}
				all = append(all, keys(field.Type, seen)...)
			}
		}
		return all
	}
	return nil
}
