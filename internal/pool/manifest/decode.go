package manifest

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/ippool-ipam/ippool-ipam/internal/suggest"
)

// Decode stores the document in the value that v points to, by its json tags.
// Unknown fields are ignored, and strings are trimmed. A value of the wrong
// type or a repeated key is an error that names its line, object and field.
func (d Document) Decode(v any) error {
	return d.decode(v, false)
}

// decode is Decode, but if strict it refuses unknown fields outside metadata
// and status, which the API server writes and may extend.
func (d Document) decode(v any, strict bool) error {
	return decoder{doc: d, strict: strict}.value(d.root, "", reflect.ValueOf(v).Elem())
}

// decoder walks a syntax tree and a Go value together. Going through JSON, as
// apimachinery does, loses what the text said before the field's type is known:
// the selector !spot becomes "", which matches every node, the priority 010
// becomes 8, and the namespace no becomes false. It loses the lines too.
type decoder struct {
	doc    Document
	strict bool
}

// errorf reports a fault at n, whose path in the document is at.
func (d decoder) errorf(n *yaml.Node, at, format string, args ...any) error {
	if at != "" {
		format, args = "%s: "+format, append([]any{at}, args...)
	}
	if d.doc.Kind != "" {
		format, args = "%s: "+format, append([]any{d.doc.label()}, args...)
	}
	return Place{d.doc.Place.Path, n.Line}.errorf(format, args...)
}

func (d decoder) value(n *yaml.Node, at string, v reflect.Value) error {
	if n.Tag == tagNull {
		return nil
	}
	if _, ok := v.Addr().Interface().(json.Unmarshaler); ok {
		return d.viaJSON(n, at, v)
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return d.value(n, at, v.Elem())
	case reflect.Struct:
		return d.object(n, at, v)
	case reflect.Map:
		return d.dictionary(n, at, v)
	case reflect.Slice:
		return d.list(n, at, v)
	case reflect.String, reflect.Bool, reflect.Int, reflect.Int32, reflect.Int64:
		if err := setScalar(n, v); err != nil {
			return d.errorf(n, at, "%w", err)
		}
		return nil
	default:
		return d.viaJSON(n, at, v)
	}
}

// viaJSON leaves a type with rules of its own to encoding/json.
func (d decoder) viaJSON(n *yaml.Node, at string, v reflect.Value) error {
	var plain any
	if err := n.Decode(&plain); err != nil {
		return d.errorf(n, at, "%w", err)
	}
	data, err := json.Marshal(plain)
	if err == nil {
		err = json.Unmarshal(data, v.Addr().Interface())
	}
	if err != nil {
		return d.errorf(n, at, "%w", err)
	}
	return nil
}

func (d decoder) list(n *yaml.Node, at string, v reflect.Value) error {
	if n.Kind != yaml.SequenceNode {
		return d.errorf(n, at, "found %s; write a list, in [brackets] or with a dash before each item", describe(n))
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
	for i, item := range n.Content {
		if err := d.value(item, fmt.Sprintf("%s[%d]", at, i), v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func (d decoder) dictionary(n *yaml.Node, at string, v reflect.Value) error {
	entries, err := d.entries(n, at)
	if err != nil {
		return err
	}
	v.Set(reflect.MakeMapWithSize(v.Type(), len(entries)))
	for _, e := range entries {
		at := fmt.Sprintf("%s[%q]", at, e.key.Value)
		value := reflect.New(v.Type().Elem()).Elem()
		// To kubectl, the label gpu: yes is a boolean.
		if _, isBool := boolOf(e.value); isBool && value.Kind() == reflect.String {
			return d.errorf(e.value, at, "%w", needsQuotes(e.value, "boolean"))
		}
		if err := d.value(e.value, at, value); err != nil {
			return err
		}
		v.SetMapIndex(reflect.ValueOf(e.key.Value).Convert(v.Type().Key()), value)
	}
	return nil
}

func (d decoder) object(n *yaml.Node, at string, v reflect.Value) error {
	entries, err := d.entries(n, at)
	if err != nil {
		return err
	}
	fields := map[string]reflect.Value{}
	collectFields(v, fields)
	for _, e := range entries {
		name, inner := e.key.Value, d
		if at == "" && slices.Contains([]string{"apiVersion", "kind", "metadata", "status"}, name) {
			inner.strict = false
		}
		if field, ok := fields[name]; ok {
			err = inner.value(e.value, strings.TrimPrefix(at+"."+name, "."), field)
		} else if inner.strict {
			err = d.errorf(e.key, at, "unknown field %q; %s", name, advise(name, slices.Sorted(maps.Keys(fields))))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// collectFields adds the fields of the struct v to fields, by JSON name.
func collectFields(v reflect.Value, fields map[string]reflect.Value) {
	for field, value := range v.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" && field.Anonymous && value.Kind() == reflect.Struct:
			collectFields(value, fields)
		case name != "" && name != "-" && field.IsExported():
			fields[name] = value
		}
	}
}

// mostAdvised is the longest list of words that fits in an error.
const mostAdvised = 8

func advise(word string, known []string) string {
	if nearest, ok := suggest.Nearest(word, known); ok {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	if len(known) > mostAdvised {
		return "correct or remove it"
	}
	return "use one of " + strings.Join(known, ", ")
}

type entry struct{ key, value *yaml.Node }

// entries returns the entries of the mapping n, and after them those that it
// merges in with << and does not override.
func (d decoder) entries(n *yaml.Node, at string) ([]entry, error) {
	if n.Kind != yaml.MappingNode {
		return nil, d.errorf(n, at, "found %s; write key: value pairs", describe(n))
	}
	var (
		entries []entry
		merged  []*yaml.Node
		lines   = map[string]int{}
	)
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := pair[0], pair[1]
		if key.Kind != yaml.ScalarNode {
			return nil, d.errorf(key, at, "found %s as a key; if this is a template, render it first", describe(key))
		}
		if first, repeated := lines[key.Value]; repeated {
			fix := "remove one"
			if at == "" {
				fix += ", or put --- between two objects"
			}
			return nil, d.errorf(key, at, "key %q is already set on line %d; %s", key.Value, first, fix)
		}
		lines[key.Value] = key.Line
		switch {
		case key.Tag != tagMerge:
			entries = append(entries, entry{key, value})
		case value.Kind == yaml.SequenceNode:
			merged = value.Content
		default:
			merged = []*yaml.Node{value}
		}
	}
	for _, base := range merged {
		inherited, err := d.entries(base, at)
		if err != nil {
			return nil, err
		}
		for _, e := range inherited {
			if _, set := lines[e.key.Value]; !set {
				lines[e.key.Value] = e.key.Line
				entries = append(entries, e)
			}
		}
	}
	return entries, nil
}
