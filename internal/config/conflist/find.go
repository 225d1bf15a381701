package conflist

import (
	"errors"
	"fmt"
	"os"

	"github.com/containernetworking/cni/libcni"

	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/textfile"
)

// DefaultDir is where runtimes look for network configurations.
const DefaultDir = "/etc/cni/net.d"

// Files returns the configuration files in dir in the order in which a runtime
// considers them. The first is the pods' network. A missing dir has none.
func Files(dir string) ([]string, error) {
	return libcni.ConfFiles(dir, []string{".conf", ".conflist", ".json"})
}

// Find returns the first network in dir that uses this plugin.
func Find(dir string) (Network, error) {
	found, err := FindAll(dir)
	if err != nil {
		return Network{}, err
	}
	return found[0].Network, found[0].Err
}

// Found is a network that uses this plugin. If Err is set, its ipam object is
// at fault and it has no Config.
type Found struct {
	Network
	Err error
	// Attached says that it is from an [Attachment], and so is not the pods' own network.
	Attached bool
}

// FindAll returns the networks that use this plugin, of which there is at
// least one, in a directory or a single file. Multus's copy of a network counts
// only if no file has one, as when Multus has renamed that.
func FindAll(path string) ([]Found, error) {
	paths := []string{path}
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if info.IsDir() {
		if paths, err = Files(path); err != nil {
			return nil, err
		}
	}
	var found []Found
	faults := []error{fmt.Errorf("%q: %w", path, ErrOtherIPAM)}
	for _, file := range paths {
		switch network, err := Load(file); {
		case network.Plugin != nil:
			found = append(found, Found{Network: network, Err: err})
		case errors.Is(err, ErrOtherIPAM):
		case file == path:
			return nil, err
		default:
			faults = append(faults, err)
		}
	}
	if len(found) > 0 {
		return found, nil
	}
	for _, file := range paths {
		if copied, ok := OurCopy(file); ok {
			network, err := Parse(file, copied)
			return []Found{{Network: network, Err: err}}, nil
		}
	}
	return nil, errors.Join(faults...)
}

// Shadow returns the file in dir that a runtime takes for the pods' network,
// if that neither uses this plugin nor is Multus, which may delegate to it.
func Shadow(dir string) (path string, ok bool) {
	paths, _ := Files(dir) // What cannot be listed has no first file.
	if len(paths) == 0 {
		return "", false
	}
	data, err := textfile.Read(paths[0], maxSize)
	if _, isMultus := ParseMultus(data); err != nil || isMultus {
		return "", false
	}
	_, err = extract(data)
	return paths[0], errors.Is(err, ErrOtherIPAM)
}
