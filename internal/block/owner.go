package block

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
)

// An IPBlock names only a node, whose networks may keep their leases in several
// data directories. The first of those to link a block's UID to itself owns the
// block, and the others neither use nor return it. A link never changes, and
// goes only with a reboot, which ends every pod too.

func ownerLink(b cluster.Block) string {
	return filepath.Join(netconf.RunDir, "block-"+url.PathEscape(b.UID))
}

// ownerOf reports whether a block has an owner, and whether that is dataDir.
func ownerOf(dataDir string, b cluster.Block) (owned, byDataDir bool) {
	owner, err := os.Readlink(ownerLink(b))
	if err != nil {
		return false, false
	}
	path, _ := filepath.Abs(dataDir) // If that fails, the files are compared.
	return true, owner == path || netconf.SameDir(owner, dataDir)
}

func isOwn(dataDir string, b cluster.Block) bool {
	_, own := ownerOf(dataDir, b)
	return own
}

// IsAnothers reports whether a block belongs to another data directory of the node.
func IsAnothers(dataDir string, b cluster.Block) bool {
	owned, own := ownerOf(dataDir, b)
	return owned && !own
}

// mayOwn makes dataDir the owner of a block that has none, and reports whether
// the block is nobody else's. A plugin that cannot write the link still uses
// the block, but never finds it spare.
func mayOwn(dataDir string, b cluster.Block) bool {
	if owned, own := ownerOf(dataDir, b); owned {
		return own
	}
	if path, err := filepath.Abs(dataDir); err == nil && os.MkdirAll(netconf.RunDir, 0o755) == nil {
		_ = os.Symlink(path, ownerLink(b)) // Whoever was first, the next line sees it.
	}
	return !IsAnothers(dataDir, b)
}

// ownHeldBlocks makes the links of the blocks that were claimed before a reboot
// or an upgrade. It needs no API server, and so works during an outage.
func (m Manager) ownHeldBlocks() {
	state, _ := ReadState(m.Conf.DataDir) // Whatever uses the blocks reads it again, and reports a failure.
	for _, b := range state.Usable(m.Snapshot.Node) {
		mayOwn(m.Conf.DataDir, b)
	}
}

// checkSeesOwners keeps an agent that lacks the links from taking up the blocks
// of other data directories.
func (m Manager) checkSeesOwners() error {
	if m.Leases.InPlugin {
		return nil
	}
	if err := cmp.Or(os.MkdirAll(netconf.RunDir, 0o755), unix.Access(netconf.RunDir, unix.W_OK)); err != nil {
		return fmt.Errorf("cannot tell which of the node's blocks are this network's: %w; in a pod, mount the host's %s", err, netconf.RunDir)
	}
	return nil
}
