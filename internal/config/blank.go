package config

import (
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"
)

// RefuseBlanks reports the first setting below one of some paths that is there with no value. It is for
// those that limit something, where a half-typed line would decode as no limit.
func (f *File) RefuseBlanks(below ...string) error {
	if f.tree == nil {
		return nil
	}
	for _, node := range ast.Filter(ast.MappingValueType, f.tree) {
		pair := node.(*ast.MappingValueNode)
		path := strings.TrimPrefix(pair.GetPath(), "$.")
		if pair.Value.Type() == ast.NullType && slices.ContainsFunc(below, func(start string) bool { return strings.HasPrefix(path, start) }) {
			return f.Locate(Errorf(path, "is empty; give it a value, or leave the line out"))
		}
	}
	return nil
}
