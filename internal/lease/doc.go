// Package lease is a node's record of who holds which address. It keeps the
// lease store and host-local's address files in agreement, and knows which
// leases are dead. The plugin, the CLI and the agent all go through it.
//
// A change takes four steps, in an order that is safe to stop anywhere:
//
//  1. remove the files of released leases
//  2. commit the store, with a new stamp for each directory touched
//  3. write the files of new leases
//  4. seal those directories with the stamp
//
// A file that the store does not know is therefore always another program's, and
// is adopted. A lease without files was never given to a pod, or is being released.
// A directory whose seal is broken, by a crash or by host-local, is compared
// with the store before anything else happens. If both records are lost, the
// kernel still knows which addresses pods hold: see [Tx.Recover].
//
// Step 2 syncs, except that a DEL may leave its sync to the next change.
//
// # Comparing a directory with the store
//
//	found                            result
//	a file with no lease             adopted; as dead if it is older than this boot
//	the same, with no readable owner kept until a reboot or a forced release
//	a lease with none of its files   freed, unless its interface is still up or
//	                                 the caller cannot look
//	the same, and no marker either   the directory was wiped: files written again
//	a torn file, or some missing     files written again
//	a file that was written anew     its owner holds the address, and so does the
//	                                 first holder if that is provably still up
//
// # Proof of death
//
// A lease of this boot is dead if its nsid is gone, or has passed to a namespace
// with another cookie. The kernel reuses nsids, so one that has passed on unseen
// makes a dead lease look alive until the new namespace ends too. A lease with
// another boot ID than the caller's is judged by the first rule that applies:
//
//  1. It is alive if its namespace provably has its address or its interface.
//  2. It is dead if it is older than this boot, or its nsid is gone or reused.
//  3. It is alive if the caller is not the plugin, and the last ADD saw another
//     boot ID than the caller does.
//  4. If its nsid was recorded from where the caller is, it is dead only if the
//     caller can list that namespace's addresses.
//  5. It is dead, unless a namespace that is on no lease has its address.
//
// # The node's files
//
// Under the data directory, by the package that writes each:
//
//	NETWORK/ADDRESS, lock      hostlocal  "containerID CR LF ifname", and host-local's lock
//	NETWORK/.ippool-ipam-*     hostlocal  the marker
//	_node/store, lock          alloc      the leases; store.damaged is safe to delete
//	_node/blocks               block      the extra blocks and their phases
//	_node/retained/, .checked  retain     the intents, and when attachments were last listed
//	_node/snapshot-*, labels/  snapshot   the cached Node and pools, and pods' labels
//	_node/subnets              agent      the routed subnets, deleted pools' too
//	_node/counters, failures   counters   totals for metrics, and recent failed calls
//	_node/backoff              plugin     the requests that have just brought no address
//	_node/*.lock                          each guards the file that it is named after
//
// Under [netconf.RunDir], where they outlast a wipe but not a reboot:
//
//	block-UID       block   a link to the data directory that owns the block
//	network-HASH    lease   the trace of a network
//	retained-HASH/  retain  a second copy of the intents
//
// # Marks in the store
//
// Their names are part of the format.
//
//	seal/NETWORK          the stamp of the network's directory
//	nsid/HOSTCOOKIE/NSID  the cookie that was last seen with that nsid
//	boot                  one more than the CRC-32 of the last ADD's boot ID
//	scan/SPACE            how often the space's scans have been voided
//	scan/SPACE/PREFIX     one more than that, if a scan has covered the prefix since
package lease
