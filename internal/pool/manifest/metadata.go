package manifest

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
)

// addMetadata adds a Pod or a Namespace to a list. A fault in one is kept for
// later, as it must not stop a node whose pools have no use for labels.
func (c *collector) addMetadata(doc Document, list *[]cluster.Metadata, convert func(cluster.WireMetadata) cluster.Metadata) {
	var wire cluster.WireMetadata
	err := doc.Decode(&wire)
	object := convert(wire)
	if err == nil {
		err = c.define(doc, doc.Kind, object.Key())
	}
	if err == nil {
		err = checkLabels(doc, object.Labels)
	}
	if err == nil {
		*list = append(*list, object)
	} else if c.metadataErr == nil {
		c.metadataErr = err
	}
}

// checkLabels leaves out the library's own message, which takes several lines.
func checkLabels(doc Document, set map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(set)) {
		if _, err := labels.ValidatedSelectorFromSet(labels.Set{key: set[key]}); err != nil {
			return doc.Place.errorf("%s: metadata.labels: %q is not a valid label; use at most 63 letters, digits, dashes, dots and underscores", doc.label(), key+"="+set[key])
		}
	}
	return nil
}
