package retain

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/filelock"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
)

// An intent says that a holder's addresses may be attached to this data directory.
// Its file is named by the holder's label, and is its own lock. Only that the file
// exists is durable: one whose content is lost makes the node ask the API server.
type intent struct {
	// Addresses have been attached here.
	Addresses []netip.Addr `json:"addresses,omitempty"`
	// Proven has, for an address, the token of the ADD that found it to overlap nothing.
	Proven map[netip.Addr]string `json:"proven,omitempty"`
	// Version, if set, is the resourceVersion of the last ADD's last write, and says
	// that no other is under way. It spares a DEL a consistent list.
	Version string `json:"version,omitempty"`
}

// intents says where a data directory keeps its intents. Each has a twin under /run, so
// that a DEL still knows to ask after the data directory is wiped. The twin holds the
// plugin's boot ID. It only saves time, so a failure to write one stops nothing.
type intents struct{ dir, twins string }

func intentsOf(dataDir string) intents {
	sum := sha256.Sum256([]byte(absolute(dataDir)))
	return intents{filepath.Join(netconf.NodeDir(dataDir), "retained"), filepath.Join(netconf.RunDir, fmt.Sprintf("retained-%x", sum[:8]))}
}

// MayHold reports whether a holder may have an address attached to a data
// directory. It costs two system calls.
func MayHold(dataDir string, holder cluster.Holder) bool {
	all, label := intentsOf(dataDir), holder.Label()
	return exists(filepath.Join(all.dir, label)) || exists(filepath.Join(all.twins, label))
}

// MayHoldAny is [MayHold] for any holder.
func MayHoldAny(dataDir string) bool { return len(intentsOf(dataDir).labels()) > 0 }

// Recorded returns the addresses that a data directory has attached, and has yet to release.
func Recorded(dataDir string) []netip.Addr {
	_, ips := intentsOf(dataDir).readAll()
	return ips
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (all intents) labels() (labels []string) {
	for _, dir := range []string{all.dir, all.twins} {
		entries, _ := os.ReadDir(dir) // Most nodes have neither.
		for _, entry := range entries {
			labels = append(labels, entry.Name())
		}
	}
	slices.Sort(labels)
	return slices.Compact(labels)
}

func (all intents) read(label string) intent {
	var in intent
	if data, err := os.ReadFile(filepath.Join(all.dir, label)); err != nil || json.Unmarshal(data, &in) != nil {
		return intent{}
	}
	return in
}

// pluginBoot returns "" unless the plugin has worked for the holder during this boot.
func (all intents) pluginBoot(label string) string {
	id, _ := os.ReadFile(filepath.Join(all.twins, label))
	return string(id)
}

// readAll returns the intents by label, and all their addresses.
func (all intents) readAll() (map[string]intent, []netip.Addr) {
	byLabel := map[string]intent{}
	var ips []netip.Addr
	for _, label := range all.labels() {
		byLabel[label] = all.read(label)
		ips = append(ips, byLabel[label].Addresses...)
	}
	return byLabel, ips
}

// A lockedIntent keeps the node's other processes away from the holder's addresses.
type lockedIntent struct {
	intent
	filelock.Lock
	label, path, twin string
}

// lockIntent creates the intent if need be.
func (m Manager) lockIntent(ctx context.Context, label string) (*lockedIntent, error) {
	all := intentsOf(m.Leases.DataDir)
	in := &lockedIntent{label: label, path: filepath.Join(all.dir, label), twin: filepath.Join(all.twins, label)}
	err := os.MkdirAll(all.dir, 0o700)
	if err == nil {
		in.Lock, err = filelock.Exclusive(ctx, in.path)
	}
	if err != nil {
		return nil, err
	}
	_ = os.MkdirAll(all.twins, 0o755)
	switch {
	case m.Leases.InPlugin:
		_ = os.WriteFile(in.twin, []byte(m.Leases.Host.Boot), 0o600)
	case !exists(in.twin):
		_ = os.WriteFile(in.twin, nil, 0o600)
	}
	in.intent = all.read(label)
	return in, nil
}

// open readies the intent for an ADD's writes, and makes it outlast a power cut.
func (in *lockedIntent) open() error {
	if in.Version != "" {
		in.Version = ""
		if err := in.save(); err != nil {
			return err
		}
	}
	dir, err := os.Open(filepath.Dir(in.path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// save writes in place, as a new file would be a new lock.
func (in *lockedIntent) save() error {
	if in.Deleted() {
		return nil // Another process may have the path by now. The twin still shows the intent.
	}
	data, _ := json.Marshal(in.intent) // Addresses and strings always encode.
	return os.WriteFile(in.path, data, 0o600)
}

// keep saves the intent with these addresses, or removes it if there are none.
func (in *lockedIntent) keep(ips []netip.Addr) error {
	maps.DeleteFunc(in.Proven, func(ip netip.Addr, _ string) bool { return !slices.Contains(ips, ip) })
	in.Addresses = ips
	if len(ips) > 0 || in.Deleted() {
		return in.save()
	}
	_ = os.Remove(in.twin)
	return os.Remove(in.path)
}

// noteProven saves the intent with an address that an ADD has attached and proven.
func (in *lockedIntent) noteProven(r cluster.Retained) error {
	if in.Proven == nil {
		in.Proven = map[netip.Addr]string{}
	}
	in.Proven[r.IP] = r.Attachment.Token
	return in.keep(union(in.Addresses, []netip.Addr{r.IP}))
}

// verified returns r marked as verified, if an ADD here has proven it.
func (in *lockedIntent) verified(r cluster.Retained) cluster.Retained {
	token, proven := in.Proven[r.IP]
	r.Verified = r.Verified || proven && r.Attachment.Token == token
	return r
}
