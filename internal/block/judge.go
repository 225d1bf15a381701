package block

import "github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"

// A Standing is what the blocks around a claim say of it.
type Standing struct {
	// Own is the claimant's block with that CIDR, if there is one. It may
	// belong to an earlier Node of the same name.
	Own *cluster.Block
	// Rival is any other block that overlaps it.
	Rival *cluster.Block
}

// Judge looks a claim up among blocks that include all that overlap it.
func Judge(claim cluster.Block, all []cluster.Block) Standing {
	var s Standing
	for i, b := range all {
		switch {
		case b.CIDR == claim.CIDR && b.Node == claim.Node && b.PodCIDR == claim.PodCIDR:
			s.Own = &all[i]
		case b.CIDR.Overlaps(claim.CIDR):
			s.Rival = &all[i]
		}
	}
	return s
}

// won reports whether the claim is recorded for this very Node, is there to stay, and is unopposed.
func (s Standing) won(nodeUID string) bool {
	return s.Own != nil && !s.Own.Deleting && s.Rival == nil && BelongsTo(*s.Own, nodeUID)
}

// BelongsTo tells a Node's block from that of another Node of the same name.
// A block that was made by hand, without an owner, belongs to any.
func BelongsTo(b cluster.Block, nodeUID string) bool { return b.NodeUID == "" || b.NodeUID == nodeUID }
