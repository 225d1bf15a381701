// Mkimage packs built binaries into the project's OCI image archive.
//
// Usage:
//
//	mkimage -version VERSION -o FILE GOARCH=DIR...
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ippool-ipam/ippool-ipam/tools/ociimage"
)

func main() {
	log.SetFlags(0)
	version := flag.String("version", "", "the image's tag, beside latest")
	output := flag.String("o", "", "the archive to write")
	flag.Parse()
	if *version == "" || *output == "" || flag.NArg() == 0 {
		log.Fatal("usage: mkimage -version VERSION -o FILE GOARCH=DIR...")
	}
	if err := run(*version, *output, flag.Args()); err != nil {
		log.Fatal("mkimage: ", err)
	}
}

func run(version, output string, builds []string) error {
	image := ociimage.Image{
		// A version may have a plus sign, but a tag may not.
		Names: []string{"ippool-ipam:" + strings.ReplaceAll(version, "+", "_"), "ippool-ipam:latest"},
		Config: oci.ImageConfig{
			Entrypoint: []string{"/ippoolctl"},
			Env:        []string{"PATH=/"}, // so that kubectl exec finds ippoolctl
			Labels: map[string]string{
				oci.AnnotationTitle:    "ippool-ipam",
				oci.AnnotationVersion:  version,
				oci.AnnotationLicenses: "Apache-2.0",
			},
		},
		Files: map[string][]ociimage.File{},
	}
	for _, build := range builds {
		arch, dir, ok := strings.Cut(build, "=")
		if !ok {
			return fmt.Errorf("%q is not GOARCH=DIR", build)
		}
		for _, name := range []string{"ippool-ipam", "ippoolctl"} {
			program, err := os.ReadFile(filepath.Join(dir, name))
			if err != nil {
				return err
			}
			image.Files[arch] = append(image.Files[arch], ociimage.File{Path: name, Mode: 0o755, Data: program})
		}
	}
	return image.Save(output)
}
