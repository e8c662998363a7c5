package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// maxJSON leaves room for long tables of numbers.
const maxJSON = 256 << 20

// LoadJSON decodes the JSON file called name into v. Unknown fields are ignored, but a null
// within a list is refused: it is how a gap in a table is exported, and would be read as 0.
func LoadJSON(name string, v any) error {
	text, err := read(name, maxJSON)
	if err != nil {
		return err
	}
	if e := decodeJSON(text, v); e != nil {
		e.File = name
		return e
	}
	if offset := nullInList(text); offset > 0 {
		return &Error{File: name, Line: lineAt(text, offset), Err: errors.New("a value is null; give a number, even if 0, or leave an optional field out")}
	}
	return nil
}

// DecodeJSON decodes a file's content into v. An error has the line, if that is known.
func DecodeJSON(file []byte, v any) error {
	text, err := Text(file)
	if err != nil {
		return err
	}
	if e := decodeJSON(text, v); e != nil && e.Line > 0 {
		return fmt.Errorf("line %d: %w", e.Line, &Error{Path: e.Path, Err: e.Err})
	} else if e != nil {
		return e
	}
	return nil
}

func decodeJSON(text string, v any) *Error {
	err := json.Unmarshal([]byte(text), v)
	if err == nil {
		return nil
	} else if strings.TrimSpace(text) == "" {
		return &Error{Err: errors.New("the file is empty")}
	} else if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return &Error{Line: lineAt(text, syntax.Offset), Err: fmt.Errorf("not JSON: %w", err)}
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return &Error{Line: lineAt(text, mismatch.Offset), Path: mismatch.Field, Err: fmt.Errorf("should be %s", describe(mismatch.Type))}
	}
	return &Error{Err: err}
}

// lineAt returns 0 for an offset that is not known.
func lineAt(text string, offset int64) int {
	if offset == 0 {
		return 0
	}
	return 1 + strings.Count(text[:offset], "\n")
}

// nullInList returns the offset of the first null at any depth within a list, or 0.
func nullInList(text string) int64 {
	if !strings.Contains(text, "null") { // which spares a long table the slow reading
		return 0
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	for lists := 0; ; {
		switch t, err := decoder.Token(); {
		case err != nil:
			return 0
		case t == json.Delim('['):
			lists++
		case t == json.Delim(']'):
			lists--
		case t == nil && lists > 0:
			return decoder.InputOffset()
		}
	}
}

// A JSONList is a list as PowerShell may write it: a single element bare, or in version 5 any
// number as {"value": [...], "Count": N}.
type JSONList[T any] []T

// UnmarshalJSON accepts each form.
func (l *JSONList[T]) UnmarshalJSON(text []byte) error {
	var wrapped struct {
		Value json.RawMessage
		Count *int
	}
	if text[0] == '{' && json.Unmarshal(text, &wrapped) == nil && wrapped.Count != nil && wrapped.Value != nil {
		text = wrapped.Value
	}
	if text[0] != '[' && string(text) != "null" {
		text = bytes.Join([][]byte{[]byte("["), text, []byte("]")}, nil)
	}
	err := json.Unmarshal(text, (*[]T)(l))
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		mismatch.Offset = 0 // it counts from the list, not from the file
	}
	return err
}
