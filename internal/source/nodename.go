package source

import "github.com/ippool-ipam/ippool-ipam/internal/netconf"

// NodeName returns the Node that the plugin would look for, given its keys
// nodeName and kubeconfig. Either may be empty.
func NodeName(configured, kubeconfig string) string {
	return NewAPI(&netconf.Config{NodeName: configured, Kubeconfig: kubeconfig}, nil, nil).nodeName().name
}
