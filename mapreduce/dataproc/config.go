// Package dataproc runs work on Google's Dataproc, as one job for each step, on a cluster that exists
// or that is made for it. Every job and cluster is named after the work, and asked for under a
// request id that is too, so asking again starts nothing new.
package dataproc

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"time"

	"google.golang.org/api/dataproc/v1"

	"hansa/adapters"
	"hansa/adapters/gcp"
	"hansa/internal/config"
	"hansa/internal/network"
)

// Config is an engine's "dataproc" settings. They name a Project, and either a Cluster or a New one.
type Config struct {
	Project  string    `yaml:"project" json:"project"`
	Cluster  string    `yaml:"cluster" json:"cluster,omitempty"`
	New      *Template `yaml:"new" json:"new,omitempty"`
	Endpoint string    `yaml:"endpoint" json:"endpoint,omitempty"` // default: the region's
}

// A Template describes the cluster that is made for each job. ServiceAccount and Bucket are needed.
type Template struct {
	// ServiceAccount is what the job's programs act as.
	ServiceAccount string `yaml:"service_account" json:"service_account"`
	// Bucket holds Dataproc's own files.
	Bucket string `yaml:"bucket" json:"bucket"`
	// Lifetime is when Google deletes the cluster, whatever it is doing; by default, after six hours.
	Lifetime    config.Duration `yaml:"lifetime" json:"lifetime,omitempty"`
	Image       string          `yaml:"image" json:"image,omitempty"`
	MachineType string          `yaml:"machine_type" json:"machine_type,omitempty"`
	Workers     int64           `yaml:"workers" json:"workers,omitempty"`
	Subnetwork  string          `yaml:"subnetwork" json:"subnetwork,omitempty"`
}

const (
	defaultImage       = "2.2-debian12"
	defaultMachineType = "n2-standard-4"
	minWorkers         = 2
	maxWorkers         = 500

	defaultLifetime = 6 * time.Hour
	minLifetime     = 10 * time.Minute
	maxLifetime     = 14 * 24 * time.Hour
	// idleLife is how long a cluster waits for its next step if the agent is away.
	idleLife = 10 * time.Minute
)

var (
	regionForm  = regexp.MustCompile(`^[a-z]+-[a-z]+\d+$`)
	projectForm = regexp.MustCompile(`^([a-z0-9.-]+:)?[a-z][a-z0-9-]{4,28}[a-z0-9]$`)
	clusterForm = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,49}[a-z0-9])?$`)
	bucketForm  = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]+[a-z0-9]$`)
)

// Machines returns how many a new cluster has, and their type. One that exists has none.
func (c Config) Machines() (int, string) {
	if c.New == nil {
		return 0, ""
	}
	return 1 + int(cmp.Or(c.New.Workers, minWorkers)), cmp.Or(c.New.MachineType, defaultMachineType)
}

// Validate reports the first setting that is missing or wrong, for a site in region.
func (c Config) Validate(region string) error {
	switch err := network.CheckURL(c.Endpoint); {
	case c.Endpoint != "" && err != nil:
		return config.Within("endpoint", err)
	case !regionForm.MatchString(region):
		return errors.New("needs the site's `region`, such as us-central1")
	case !projectForm.MatchString(c.Project):
		return config.Errorf("project", "should be the id of the Google Cloud project")
	case (c.Cluster == "") == (c.New == nil):
		return errors.New("needs either the name of a `cluster`, or `new` to make one for each job")
	case c.New != nil:
		return config.Within("new", c.New.validate())
	case !clusterForm.MatchString(c.Cluster):
		return config.Errorf("cluster", "should be a cluster's name: up to 51 lower-case letters, digits and hyphens")
	}
	return nil
}

func (t Template) lifetime() time.Duration { return cmp.Or(time.Duration(t.Lifetime), defaultLifetime) }

func (t Template) validate() error {
	switch {
	case !strings.HasSuffix(t.ServiceAccount, ".iam.gserviceaccount.com"): // which the project's default accounts do not
		return config.Errorf("service_account", "should be an account made for the site's scratch alone, as NAME@PROJECT.iam.gserviceaccount.com")
	case !bucketForm.MatchString(t.Bucket):
		return config.Errorf("bucket", "should be the name, without gs://, of a bucket for Dataproc's own files")
	case t.lifetime() < minLifetime || t.lifetime() > maxLifetime:
		return config.Errorf("lifetime", "must be from %.0fm to %.0fh", minLifetime.Minutes(), maxLifetime.Hours())
	case t.Workers != 0 && (t.Workers < minWorkers || t.Workers > maxWorkers):
		return config.Errorf("workers", "must be from %d to %d", minWorkers, maxWorkers)
	}
	return nil
}

// Exchange returns a credential for Dataproc alone. Google cannot narrow it to one cluster.
func (Config) Exchange(ctx context.Context, hc *http.Client, cloud gcp.Cloud, id adapters.Identity) (credential adapters.Credential, err error) {
	err = adapters.Retry(ctx, func() (err error) {
		credential, err = cloud.Federate(ctx, adapters.WithoutRedirects(hc), id, dataproc.DataprocScope)
		return err
	})
	return credential, err
}
