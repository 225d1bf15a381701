// Package block claims and returns a node's blocks of pool subnets, with no
// controller and no lock shared between nodes.
//
// A claim finds a block that looks free with a [Search], creates its IPBlock, and
// then asks which blocks overlap it. Of two overlapping claims, the one created
// later is sure to see the other, and a claimant that sees any overlap deletes
// its own. So at most one is ever used. The API server picks the blocks out by
// their prefix labels, so the answers do not grow with the cluster. The first
// release sets no such labels and lists every block, so each side sees the other.
//
// Every step is written to a local file before it is taken, and that file
// alone says which blocks may be used. A process that finds a step unfinished
// repeats the check.
package block

import (
	"errors"
	"net/netip"
	"os"
	"slices"

	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/statefile"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// A Phase says what may be done with a block.
type Phase string

// The phases. Only a held block gives out addresses.
const (
	Claiming  Phase = "claiming"  // it must be checked against all other blocks
	Held      Phase = "held"      // it has been, and overlapped none
	Returning Phase = "returning" // a delete may be on its way, so there is no going back
	Conflict  Phase = "conflict"  // it has live leases, and another node has its addresses
)

// An Entry is what the node knows of one block. Only in the phases Held and
// Returning is it sure to have a UID.
type Entry struct {
	cluster.Block
	Phase Phase `json:"phase"`
	// Checked is when a held block was last found to overlap none.
	Checked alloc.Instant `json:"checked,omitzero"`
	// Rival is the block that an entry in Conflict overlaps.
	Rival *cluster.Block `json:"rival,omitempty"`
}

// isDoubtedBy reports whether a later snapshot contradicts a held entry.
func (e Entry) isDoubtedBy(snapshot snapshot.Snapshot) bool {
	return !predates(snapshot, e.Checked) && (e.NodeUID != snapshot.Node.UID || !isListed(e.Block, snapshot.Blocks))
}

func predates(snapshot snapshot.Snapshot, t alloc.Instant) bool {
	age, sameBoot := snapshot.Taken.Since(t)
	return sameBoot && age < 0
}

func isListed(b cluster.Block, list []cluster.Block) bool {
	return slices.ContainsFunc(list, func(listed cluster.Block) bool { return listed.UID == b.UID && !listed.Deleting })
}

// State is a node's record of its extra blocks.
type State struct {
	Entries []Entry `json:"entries"`
	// Changed is when the record last changed. An older snapshot knows less.
	Changed alloc.Instant `json:"changed"`
}

func stateFile(dataDir string) statefile.File[State] {
	return statefile.File[State]{Path: snapshot.BlocksPath(dataDir), Version: 1, Durable: true}
}

// ReadState returns a node's record. A damaged one counts as empty: no block
// is usable until it has been found in the API server and checked again.
func ReadState(dataDir string) (State, error) {
	state, err := stateFile(dataDir).Read()
	if errors.Is(err, os.ErrNotExist) || errors.Is(err, statefile.ErrDamaged) {
		return State{}, nil
	}
	return state, err
}

// Usable returns the blocks that node may allocate from. Those of an earlier
// Node of its name are not among them: deleting that one gave them up.
func (s State) Usable(node cluster.Node) []cluster.Block {
	var usable []cluster.Block
	for _, e := range s.Entries {
		if e.Phase == Held && e.NodeUID == node.UID {
			usable = append(usable, e.Block)
		}
	}
	return usable
}

// cidrs returns the addresses of all entries, whatever their phase.
func (s State) cidrs() []netip.Prefix {
	cidrs := make([]netip.Prefix, len(s.Entries))
	for i, e := range s.Entries {
		cidrs[i] = e.CIDR
	}
	return cidrs
}

func (s State) index(cidr netip.Prefix) int {
	return slices.IndexFunc(s.Entries, func(e Entry) bool { return e.CIDR == cidr })
}

func (s *State) put(e Entry) {
	if i := s.index(e.CIDR); i >= 0 {
		s.Entries[i] = e
	} else {
		s.Entries = append(s.Entries, e)
	}
}

func (s *State) drop(cidr netip.Prefix) {
	s.Entries = slices.DeleteFunc(s.Entries, func(e Entry) bool { return e.CIDR == cidr })
}
