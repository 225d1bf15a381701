// Skel is a CNI plugin that does nothing.
package main

import (
	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/version"
)

func main() { skel.PluginMainFuncs(skel.CNIFuncs{}, version.All, "") }
