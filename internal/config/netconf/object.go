package netconf

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ippool-ipam/ippool-ipam/internal/suggest"
)

// A decoder stores a JSON value if it is valid, and otherwise blames field.
type decoder func(field string, raw json.RawMessage) error

// A key is a name that an object may have.
type key struct {
	name   string
	decode decoder
}

// decodeObject is stricter than encoding/json, which lets a misspelled or
// repeated key pass in silence.
func decodeObject(field string, raw json.RawMessage, keys []key) error {
	d := json.NewDecoder(bytes.NewReader(raw))
	if open, err := d.Token(); err != nil || open != json.Delim('{') {
		return invalid(field, "is %s; write an object in { }", quote(string(raw))).as(Undecodable)
	}
	var seen []string
	for d.More() {
		token, err := d.Token()
		var value json.RawMessage
		if err == nil {
			err = d.Decode(&value)
		}
		if err != nil {
			return undecodable(field, err)
		}
		name, _ := token.(string)
		i := slices.IndexFunc(keys, func(k key) bool { return k.name == name })
		if i < 0 && isComment(name) {
			continue
		}
		if i < 0 {
			return unknownKey(field, name, keys)
		}
		if slices.Contains(seen, name) {
			return invalid(field+"."+name, "is given twice; keep one")
		}
		seen = append(seen, name)
		if isAbsent(value) {
			continue
		}
		// encoding/json would replace the bad bytes, and so name another path.
		if !utf8.Valid(value) {
			return invalid(field+"."+name, "is not UTF-8 text; save the file as UTF-8").as(Undecodable)
		}
		if err := keys[i].decode(field+"."+name, value); err != nil {
			return err
		}
	}
	return nil
}

// isComment knows the keys that people write because JSON has no comments.
func isComment(name string) bool {
	return strings.IndexAny(name, "_#/") == 0 ||
		slices.Contains([]string{"comment", "comments", "description", "documentation"}, strings.ToLower(name))
}

// maxKeysListed keeps the error for an unknown key short enough to read.
const maxKeysListed = 10

func unknownKey(field, name string, keys []key) error {
	known := make([]string, len(keys))
	for i, k := range keys {
		known[i] = k.name
	}
	if nearest, ok := suggest.Nearest(name, known); ok {
		return invalid(field, "has the unknown key %s; did you mean %q?", quote(name), nearest).as(UnknownKey)
	}
	if len(known) > maxKeysListed {
		return invalid(field, "has the unknown key %s; remove it, or find the right one in docs/configuration.md", quote(name)).as(UnknownKey)
	}
	return invalid(field, "has the unknown key %s; remove it or use one of %s", quote(name), strings.Join(known, ", ")).as(UnknownKey)
}

// list decodes an array with the decoder that item makes for each element.
func list[T any](into *[]T, item func(*T) decoder) decoder {
	return func(field string, raw json.RawMessage) error {
		var raws []json.RawMessage
		if err := plain(&raws)(field, raw); err != nil {
			return err
		}
		items := make([]T, len(raws))
		for i := range raws {
			if err := item(&items[i])(fmt.Sprintf("%s[%d]", field, i), raws[i]); err != nil {
				return err
			}
		}
		*into = items
		return nil
	}
}

func isAbsent(raw json.RawMessage) bool { return len(raw) == 0 || string(raw) == "null" }
