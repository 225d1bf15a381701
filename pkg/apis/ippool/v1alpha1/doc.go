// Package v1alpha1 defines the IPPool and IPBlock resources of the
// ippool-ipam.io API group. The CRDs in conf/crds are generated from it.
//
// Addresses are strings, as users write them; package selector parses them.
//
// +kubebuilder:object:generate=true
// +groupName=ippool-ipam.io
package v1alpha1

//go:generate go tool -modfile=../../../../tools/controller-gen/go.mod controller-gen object crd paths=. output:crd:dir=../../../../conf/crds
