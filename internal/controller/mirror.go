package controller

import (
	"context"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
)

// A mirror follows a resource, and keeps only a T of each object.
type mirror[T any] struct {
	cache.Controller
	store cache.Store
}

// A mirrored is a T with the name that a store needs.
type mirrored[T any] struct {
	metav1.ObjectMeta
	value T
}

// newMirror returns a mirror of objects that decode as a W. It calls changed
// when some T does, and so not for a Node's heartbeats.
func newMirror[W, T any](client dynamic.Interface, r kube.Resource, convert func(W) (T, error), changed func()) mirror[T] {
	resource := client.Resource(schema.FromAPIVersionAndKind(r.APIVersion, "").GroupVersion().WithResource(r.Plural))
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &unstructured.Unstructured{},
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return resource.List(ctx, options)
			},
			WatchFuncWithContext: resource.Watch,
		},
		Transform: func(object any) (any, error) {
			u, ok := object.(*unstructured.Unstructured)
			if !ok {
				return object, nil // It has been through here already.
			}
			var wire W
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &wire); err != nil {
				return nil, err
			}
			value, err := convert(wire)
			return &mirrored[T]{metav1.ObjectMeta{Name: u.GetName(), ResourceVersion: u.GetResourceVersion()}, value}, err
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { changed() },
			DeleteFunc: func(any) { changed() },
			UpdateFunc: func(before, after any) {
				if !reflect.DeepEqual(before.(*mirrored[T]).value, after.(*mirrored[T]).value) {
					changed()
				}
			},
		},
	})
	return mirror[T]{informer, store}
}

// list returns the objects by name, so that replicas tend to decide alike.
func (m mirror[T]) list() []T {
	var values []T
	for _, name := range slices.Sorted(slices.Values(m.store.ListKeys())) {
		if object, ok, _ := m.store.GetByKey(name); ok { // A store in memory cannot fail.
			values = append(values, object.(*mirrored[T]).value)
		}
	}
	return values
}
