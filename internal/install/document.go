package install

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/textfile"
)

const (
	hostLocal   = "host-local"
	flannel     = "flannel"
	maxConfSize = 1 << 20
)

var errNotSwitchable = errors.New("no plugin in it gets its addresses from host-local or " + netconf.PluginType)

// A document is a conf or conflist that is edited as text, so that what is not
// edited stays as it was, in its order. Paths are relative to the one plugin
// that has the IPAM. The zero document has no value at any path.
type document struct {
	text   string
	plugin string // the path to the plugin, ending in a dot unless it is the root
	mode   fs.FileMode
	err    error // the first edit that failed
}

func readDocument(path string) (document, error) {
	data, err := textfile.Read(path, maxConfSize)
	if err != nil {
		return document{}, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return document{}, err
	}
	d, err := parseDocument(data)
	if d.mode = info.Mode().Perm(); err != nil {
		return d, fmt.Errorf("%q: %w", path, err)
	}
	return d, nil
}

func parseDocument(data []byte) (document, error) {
	if err := json.Unmarshal(data, &struct{}{}); err != nil {
		return document{}, fmt.Errorf("not a JSON object: %w", err)
	}
	d := document{text: string(data), mode: confMode}
	candidates := []string{""}
	if list := d.get("plugins"); list.IsArray() {
		candidates = nil
		for i := range list.Array() {
			candidates = append(candidates, fmt.Sprintf("plugins.%d.", i))
		}
	}
	for _, wanted := range []string{netconf.PluginType, hostLocal} {
		for _, d.plugin = range candidates {
			if d.ipamType() == wanted {
				return d, nil
			}
		}
	}
	return d, errNotSwitchable
}

// ipamType knows that flannel hands its ipam object, if it has one, to its
// delegate, and fills in host-local where that has no type.
func (d document) ipamType() string {
	if named := d.get("ipam.type"); named.Exists() || d.get("type").Str != flannel {
		return named.Str
	}
	return hostLocal
}

func (d document) isOurs() bool { return d.ipamType() == netconf.PluginType }

// programs returns the plugins that the runtime would run.
func (d document) programs() []string {
	var names []string
	for _, name := range append(gjson.Get(d.text, "plugins.#.type").Array(), gjson.Get(d.text, "type")) {
		if name.Str != "" {
			names = append(names, name.Str)
		}
	}
	return slices.Compact(names)
}

func (d document) get(path string) gjson.Result { return gjson.Get(d.text, d.plugin+path) }

// set removes the key if value is empty.
func (d *document) set(path, value string) {
	switch {
	case d.err != nil:
	case value == "":
		d.text, d.err = sjson.Delete(d.text, d.plugin+path)
	default:
		d.text, d.err = sjson.SetRaw(d.text, d.plugin+path, value)
	}
}

// encode returns the indented text. It returns old if that is the same JSON, so
// that a file is not rewritten only to change its spaces.
func (d document) encode(old []byte) ([]byte, error) {
	if d.err != nil || sameJSON(d.text, string(old)) {
		return old, d.err
	}
	var out bytes.Buffer
	err := json.Indent(&out, bytes.TrimSpace([]byte(d.text)), "", "  ")
	return append(out.Bytes(), '\n'), err
}

func sameJSON(a, b string) bool {
	return gjson.Valid(a) && gjson.Valid(b) && reflect.DeepEqual(gjson.Parse(a).Value(), gjson.Parse(b).Value())
}
