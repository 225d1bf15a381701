// Clientgo is a CNI plugin that does nothing, but could reach an API server.
package main

import (
	"os"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/version"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	// Nobody passes an argument; it keeps the linker from dropping the client.
	for _, kubeconfig := range os.Args[1:] {
		if config, err := clientcmd.BuildConfigFromFlags("", kubeconfig); err == nil {
			_, _ = rest.HTTPClientFor(config)
		}
	}
	skel.PluginMainFuncs(skel.CNIFuncs{}, version.All, "")
}
