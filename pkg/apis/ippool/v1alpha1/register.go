package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The names under which the API server knows this package's types.
const (
	Group      = "ippool-ipam.io"
	Version    = "v1alpha1"
	APIVersion = Group + "/" + Version

	KindIPPool  = "IPPool"
	KindIPBlock = "IPBlock"

	ResourceIPPools  = "ippools"
	ResourceIPBlocks = "ipblocks"
)

// The annotations by which a pod asks for an address.
const (
	// AnnotationIPs holds addresses, separated by commas.
	AnnotationIPs = Group + "/ips"
	// AnnotationOffset holds a number to add to the network address of each
	// of the node's podCIDRs.
	AnnotationOffset = Group + "/offset"
)

// SchemeGroupVersion is the group and version of this package's types.
var SchemeGroupVersion = schema.GroupVersion{Group: Group, Version: Version}

// AddToScheme registers this package's types with s.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(SchemeGroupVersion, &IPPool{}, &IPPoolList{}, &IPBlock{}, &IPBlockList{})
	metav1.AddToGroupVersion(s, SchemeGroupVersion)
	return nil
}
