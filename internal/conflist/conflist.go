// Package conflist reads CNI configuration files as a runtime does, and finds
// the network in them that this plugin serves.
package conflist

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/textfile"
)

// DefaultDir is where runtimes look for network configurations.
const DefaultDir = "/etc/cni/net.d"

const maxSize = 1 << 20

// ErrOtherIPAM reports a configuration in which no plugin uses ippool-ipam.
var ErrOtherIPAM = errors.New("no plugin in it has ipam.type " + netconf.PluginType)

// A Network is a configuration file that uses this plugin.
type Network struct {
	Path string
	// Plugin is the configuration that the runtime would pass to the main plugin.
	Plugin []byte
	Config *netconf.Config
}

// Files returns the configuration files in dir in the order in which a runtime
// considers them. The first is the pods' network.
func Files(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var paths []string
	for _, e := range entries {
		if !e.IsDir() && slices.Contains([]string{".conf", ".conflist", ".json"}, filepath.Ext(e.Name())) {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	return paths, err
}

// Find returns the first network in dir that uses this plugin.
func Find(dir string) (Network, error) {
	paths, err := Files(dir)
	if err != nil {
		return Network{}, err
	}
	var unreadable []error
	for _, path := range paths {
		network, err := Load(path)
		if err == nil || network.Plugin != nil {
			return network, err
		}
		if !errors.Is(err, ErrOtherIPAM) {
			unreadable = append(unreadable, err)
		}
	}
	return Network{}, errors.Join(append([]error{fmt.Errorf("%q: %w", dir, ErrOtherIPAM)}, unreadable...)...)
}

// Load reads a conf or conflist file. If only the ipam object is at fault, the
// Network's Path and Plugin are set along with the error.
func Load(path string) (Network, error) {
	data, err := textfile.Read(path, maxSize)
	if err != nil {
		return Network{}, err
	}
	return Parse(path, data)
}

// Parse is Load for text that has been read already.
func Parse(path string, data []byte) (Network, error) {
	network := Network{Path: path}
	var err error
	if network.Plugin, err = extract(data); err == nil {
		network.Config, err = netconf.ParseTemplate(network.Plugin)
	}
	if err != nil {
		return network, fmt.Errorf("%q: %w", path, err)
	}
	return network, nil
}

// extract keeps each value's text, so that netconf sees a repeated key too.
func extract(data []byte) ([]byte, error) {
	type object = map[string]json.RawMessage
	var top object
	if err := json.Unmarshal(data, &top); err != nil {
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
