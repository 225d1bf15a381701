// Package conflist reads CNI configuration files as a runtime does, and finds
// the network in them that this plugin serves.
package conflist

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/textfile"
)

const maxSize = 1 << 20

// ErrOtherIPAM reports a configuration in which no plugin uses ippool-ipam.
var ErrOtherIPAM = errors.New("no plugin in it has ipam.type " + netconf.PluginType)

// A Network is a configuration file that uses this plugin.
type Network struct {
	Path string
	// Plugin is the configuration that the runtime would pass to the main plugin.
	Plugin []byte
	Config *netconf.Config
	// Main is what matters here of the main plugin's own keys.
	Main Main
}

// Injects reports whether ranges are added to the configuration at each ADD.
func (n Network) Injects() bool { return n.Config.ExpectsRanges || n.Main.SubnetFile != "" }

// Check returns the error with which the plugin would refuse the network. It
// passes a network that gets its ranges only at each ADD.
func (n Network) Check() error {
	if n.Injects() {
		return nil
	}
	_, err := netconf.Parse(n.Plugin)
	return err
}

// Is tells a CNI configuration, even a malformed one, from a manifest.
func Is(path string, data []byte) bool {
	var keys struct {
		Kind       json.RawMessage `json:"kind"`
		CNIVersion json.RawMessage `json:"cniVersion"`
		Plugins    json.RawMessage `json:"plugins"`
		IPAM       json.RawMessage `json:"ipam"`
	}
	if json.Unmarshal(data, &keys) == nil {
		return keys.Kind == nil && (keys.CNIVersion != nil || keys.Plugins != nil || keys.IPAM != nil)
	}
	// kubeadm's files are often named .conf too.
	return filepath.Ext(path) == ".conflist" || bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) && bytes.Contains(data, []byte(`"cniVersion"`))
}

// Load reads a conf or conflist file. If only the ipam object or the encoding is
// at fault, the Network's Path and Plugin are set along with the error.
func Load(path string) (Network, error) {
	data, err := textfile.ReadRaw(path, maxSize)
	if err != nil {
		return Network{}, err
	}
	return Parse(path, data)
}

// CheckEncoding refuses a file that is in UTF-16 or starts with a byte order
// mark. Runtimes take its bytes for JSON as they are.
func CheckEncoding(path string, data []byte) error {
	switch text, err := textfile.Decode(data); {
	case errors.Is(err, textfile.ErrNUL):
		return fmt.Errorf("%q: %w", path, err)
	case err != nil || !bytes.Equal(text, data):
		return fmt.Errorf("%q has a byte order mark or is in UTF-16, so no runtime can load it; save it as UTF-8 without the mark", path)
	}
	return nil
}

// Parse is Load for bytes that have been read already.
func Parse(path string, data []byte) (Network, error) {
	network := Network{Path: path}
	err := CheckEncoding(path, data)
	if err != nil {
		// Its leases must still be found.
		text, _ := textfile.Decode(data)
		network.Plugin, _ = extract(text)
		return network, err
	}
	if network.Plugin, err = extract(data); err == nil {
		network.Config, err = netconf.ParseTemplate(network.Plugin)
	}
	if err != nil {
		return network, fmt.Errorf("%q: %w", path, err)
	}
	network.Main = mainOf(network.Plugin)
	if network.Main.SubnetFile != "" {
		network.Config.GatewayBridge = network.Main.delegateBridge
	}
	return network, nil
}

// extract keeps each value's text, so that netconf sees a repeated key too.
func extract(data []byte) ([]byte, error) {
	type object = map[string]json.RawMessage
	var top object
	if err := json.Unmarshal(data, &top); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("line %d: not JSON: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
		}
		return nil, fmt.Errorf("not a JSON object: %w", err)
	}
	plugins := []object{top}
	if list, ok := top["plugins"]; ok {
		plugins = nil
		if err := json.Unmarshal(list, &plugins); err != nil {
			return nil, fmt.Errorf("plugins is not a list of objects: %w", err)
		}
	}
	for _, plugin := range plugins {
		var ipam struct {
			Type string `json:"type"`
		}
		if json.Unmarshal(plugin["ipam"], &ipam) == nil && ipam.Type == netconf.PluginType {
			plugin["name"], plugin["cniVersion"] = top["name"], top["cniVersion"]
			return json.Marshal(plugin)
		}
	}
	return nil, ErrOtherIPAM
}
