// Package alloc hands out IP addresses from a file-locked store on disk.
//
// The store holds leases and a bitmap of the addresses in them. Bits are keyed
// by the address itself, never by an offset into a range, so ranges are only
// an argument of [Tx.Allocate] and may change freely from call to call.
//
// All access goes through [Store.Update] or [Store.View].
// The cost of a transaction depends on what it touches, not on how many
// leases the store holds.
package alloc
