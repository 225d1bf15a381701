package lease

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
)

// A trace is a file outside the data directory. It says that a network was in use
// during this boot, which tells a wiped directory from a new one. A failure to write
// it stops no call, since a scan still finds every pod that has its address already.
type trace string

func (s Store) trace(network string) trace {
	sum := sha256.Sum256([]byte(s.dir(network).Path))
	return trace(filepath.Join(netconf.RunDir, fmt.Sprintf("network-%x", sum[:8])))
}

// leave records that the network is in use, and that an ADD has scanned since any wipe.
func (t trace) leave() {
	if os.MkdirAll(netconf.RunDir, 0o755) == nil {
		_ = os.WriteFile(string(t), nil, 0o600)
	}
}

func (t trace) exists() bool {
	_, err := os.Lstat(string(t))
	return err == nil
}

// noteWipe keeps a wipe known after the directory has its marker back, since the
// call that writes the marker may end before it scans.
func (t trace) noteWipe() { _ = os.WriteFile(string(t), []byte("wiped\n"), 0o600) }

func (t trace) hasWipe() bool {
	info, err := os.Lstat(string(t))
	return err == nil && info.Size() > 0
}

// wasWiped tells a network whose directory was deleted from one that is new.
func (tx *Tx) wasWiped() bool {
	n := tx.network(tx.store.Network)
	return n != nil && n.wiped || tx.store.trace(tx.store.Network).hasWipe()
}
