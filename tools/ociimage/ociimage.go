// Package ociimage writes one-layer container images as OCI archives, with no
// daemon and no base image. The same input always gives the same bytes.
package ociimage

import (
	"archive/tar"
	"bytes"
	_ "crypto/sha256" // go-digest does not link its own hash.
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

// containerdName is the annotation from which `ctr images import` names an image.
const containerdName = "io.containerd.image.name"

var schema = specs.Versioned{SchemaVersion: 2}

// An Image is a Linux image for one or more architectures.
type Image struct {
	// Names are spelled as in a pod, such as "app:1".
	Names  []string
	Config oci.ImageConfig
	// Files holds the root file system of each GOARCH.
	Files map[string][]File
}

// A File is a regular file, or a symbolic link if Target is set.
type File struct {
	Path   string // relative to the root
	Mode   fs.FileMode
	Data   []byte
	Target string
}

// Save writes the image's archive.
func (img Image) Save(name string) error {
	var store blobStore
	platforms := oci.Index{Versioned: schema, MediaType: oci.MediaTypeImageIndex}
	for _, arch := range slices.Sorted(maps.Keys(img.Files)) {
		manifest, err := img.addManifest(&store, arch)
		if err != nil {
			return err
		}
		platforms.Manifests = append(platforms.Manifests, manifest)
	}
	root := store.add(oci.MediaTypeImageIndex, encode(platforms))

	index := oci.Index{Versioned: schema, MediaType: oci.MediaTypeImageIndex}
	for _, short := range img.Names {
		// A runtime looks an image up by its long name.
		long, err := reference.ParseDockerRef(short)
		if err != nil {
			return fmt.Errorf("image name %q: %w", short, err)
		}
		root.Annotations = map[string]string{containerdName: long.String(), oci.AnnotationRefName: short}
		index.Manifests = append(index.Manifests, root)
	}
	archive, err := pack(append(store.files,
		File{Path: oci.ImageIndexFile, Mode: 0o644, Data: encode(index)},
		File{Path: oci.ImageLayoutFile, Mode: 0o644, Data: encode(oci.ImageLayout{Version: oci.ImageLayoutVersion})},
	))
	if err != nil {
		return err
	}
	return os.WriteFile(name, archive, 0o644)
}

func (img Image) addManifest(store *blobStore, arch string) (oci.Descriptor, error) {
	rootFS, err := pack(img.Files[arch])
	if err != nil {
		return oci.Descriptor{}, err
	}
	platform := oci.Platform{OS: "linux", Architecture: arch}
	layer := store.add(oci.MediaTypeImageLayer, rootFS)
	config := store.add(oci.MediaTypeImageConfig, encode(oci.Image{
		Platform: platform,
		Config:   img.Config,
		RootFS:   oci.RootFS{Type: "layers", DiffIDs: []digest.Digest{layer.Digest}},
	}))
	manifest := store.add(oci.MediaTypeImageManifest, encode(oci.Manifest{
		Versioned: schema,
		MediaType: oci.MediaTypeImageManifest,
		Config:    config,
		Layers:    []oci.Descriptor{layer},
	}))
	manifest.Platform = &platform
	return manifest, nil
}

// A blobStore gathers the archive's content-addressed files.
type blobStore struct{ files []File }

func (s *blobStore) add(mediaType string, data []byte) oci.Descriptor {
	sum := digest.FromBytes(data)
	s.files = append(s.files, File{Path: path.Join(oci.ImageBlobsDir, sum.Algorithm().String(), sum.Encoded()), Mode: 0o644, Data: data})
	return oci.Descriptor{MediaType: mediaType, Digest: sum, Size: int64(len(data))}
}

// pack returns a tar archive in which root owns everything and nothing has a date.
func pack(files []File) ([]byte, error) {
	var buf bytes.Buffer
	archive := tar.NewWriter(&buf)
	for _, file := range files {
		header := &tar.Header{Name: file.Path, Mode: int64(file.Mode), Size: int64(len(file.Data)), Linkname: file.Target}
		if file.Target != "" {
			header.Typeflag = tar.TypeSymlink
		}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(file.Data); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return buf.Bytes(), err
}

func encode[T oci.Index | oci.Manifest | oci.Image | oci.ImageLayout](document T) []byte {
	data, _ := json.Marshal(document) // These types always encode.
	return data
}
