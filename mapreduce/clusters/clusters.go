// Package clusters is the one place that knows every kind of Hadoop cluster. The broker calls
// [Config.Exchange] to get a person's credential for one, and an agent calls [Config.Open] to use it.
package clusters

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"hansa/adapters"
	"hansa/adapters/aws"
	"hansa/adapters/clouds"
	"hansa/adapters/gcp"
	"hansa/internal/config"
	"hansa/mapreduce/dataproc"
	"hansa/mapreduce/emr"
	"hansa/mapreduce/hadoop"
	"hansa/mapreduce/yarn"
)

// The types of cluster.
const (
	YARN     = "yarn"
	EMR      = "emr"
	Dataproc = "dataproc"
)

// Types lists them.
var Types = []string{YARN, EMR, Dataproc}

// Config is the part of a site's "engine" settings that says how to use its cluster. It holds no secrets.
type Config struct {
	Type     string           `yaml:"type" json:"type"`
	YARN     *yarn.Config     `yaml:"yarn" json:"yarn,omitempty"`
	EMR      *emr.Config      `yaml:"emr" json:"emr,omitempty"`
	Dataproc *dataproc.Config `yaml:"dataproc" json:"dataproc,omitempty"`

	TaskMemory config.Bytes      `yaml:"task_memory" json:"task_memory,omitempty"`
	Properties map[string]string `yaml:"properties" json:"properties,omitempty"`
}

// A kind is one type's settings, at a site.
type kind struct {
	cloud    string // that the site must have
	validate func() error
	traits   Traits
	exchange func(ctx context.Context, hc *http.Client, id adapters.Identity, work string) (adapters.Credential, error)
	open     func(ctx context.Context, hc *http.Client, source adapters.CredentialSource) (hadoop.Cluster, error)
}

// Traits are what a plan needs to know of a cluster.
type Traits struct {
	// Fresh clusters are made for one task.
	Fresh bool
	// AsPerson says that jobs reach the site's stores with their owner's rights, and not the cluster's.
	AsPerson bool
	// StartTime is a guess at how long a job of no size takes.
	StartTime time.Duration
	// Machines is how many a fresh cluster has, all of the type Machine.
	Machines int
	Machine  string
}

func (c Config) kind(site clouds.Config) (k kind, err error) {
	switch c.Type {
	case YARN:
		k = yarnKind(*cmp.Or(c.YARN, &yarn.Config{}))
	case EMR:
		k = emrKind(*cmp.Or(c.EMR, &emr.Config{}), aws.Cloud{Config: *cmp.Or(site.AWS, &aws.Config{}), Region: site.Region})
	case Dataproc:
		k = dataprocKind(*cmp.Or(c.Dataproc, &dataproc.Config{}), gcp.Cloud{Config: *cmp.Or(site.GCP, &gcp.Config{})}, site.Region)
	default:
		return k, config.Errorf("type", "should be one of %s", strings.Join(Types, ", "))
	}
	for i, present := range []bool{c.YARN != nil, c.EMR != nil, c.Dataproc != nil} {
		if present && Types[i] != c.Type {
			return k, config.Errorf(Types[i], "is not a setting for type %s", c.Type)
		}
	}
	if site.Cloud != k.cloud {
		return k, config.Errorf("type", "%s needs a site whose cloud is %s, not %s", c.Type, k.cloud, site.Cloud)
	}
	return k, config.Within(c.Type, k.validate())
}

func yarnKind(c yarn.Config) kind {
	return kind{
		cloud: "hadoop", validate: c.Validate, traits: Traits{AsPerson: true, StartTime: 30 * time.Second},
		exchange: func(_ context.Context, _ *http.Client, id adapters.Identity, _ string) (adapters.Credential, error) {
			return adapters.Bearer(id.Token), nil
		},
		open: func(_ context.Context, hc *http.Client, source adapters.CredentialSource) (hadoop.Cluster, error) {
			return yarn.New(c, hc, source), nil
		},
	}
}

func emrKind(c emr.Config, cloud aws.Cloud) kind {
	return kind{
		cloud: "aws", validate: c.Validate, traits: inCloud(8*time.Minute, c.Machines),
		exchange: func(ctx context.Context, hc *http.Client, id adapters.Identity, work string) (adapters.Credential, error) {
			return c.Exchange(ctx, hc, cloud, id, work)
		},
		open: func(_ context.Context, hc *http.Client, source adapters.CredentialSource) (hadoop.Cluster, error) {
			return emr.New(c, cloud, hc, source), nil
		},
	}
}

func dataprocKind(c dataproc.Config, cloud gcp.Cloud, region string) kind {
	return kind{
		cloud: "gcp", validate: func() error { return c.Validate(region) }, traits: inCloud(2*time.Minute, c.Machines),
		exchange: func(ctx context.Context, hc *http.Client, id adapters.Identity, _ string) (adapters.Credential, error) {
			return c.Exchange(ctx, hc, cloud, id)
		},
		open: func(ctx context.Context, hc *http.Client, source adapters.CredentialSource) (hadoop.Cluster, error) {
			return dataproc.New(ctx, c, region, hc, source)
		},
	}
}

func inCloud(boot time.Duration, machines func() (int, string)) Traits {
	n, machine := machines()
	if n == 0 {
		boot = 0
	}
	return Traits{Fresh: n > 0, StartTime: boot + time.Minute, Machines: n, Machine: machine}
}

const leastTaskMemory = 512 << 20

var propertyName = regexp.MustCompile(`^[\w.-]+$`)

// Check reports the first setting that is missing or wrong, or else what the cluster is like.
func (c Config) Check(site clouds.Config) (Traits, error) {
	k, err := c.kind(site)
	if err != nil {
		return Traits{}, err
	}
	if c.TaskMemory != 0 && c.TaskMemory < leastTaskMemory {
		return Traits{}, config.Errorf("task_memory", "should be at least 512MiB")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Properties)) {
		if !propertyName.MatchString(name) || strings.ContainsRune(c.Properties[name], 0) {
			return Traits{}, config.Errorf("properties", "%q is not a Hadoop property with a text as its value", name)
		}
	}
	return k.traits, nil
}

// Exchange returns a credential that can run and cancel the work of that name. It is cut down
// to that as far as the cloud allows.
func (c Config) Exchange(ctx context.Context, hc *http.Client, site clouds.Config, id adapters.Identity, work string) (adapters.Credential, error) {
	k, err := c.kind(site)
	if err != nil {
		return adapters.Credential{}, adapters.Errorf(adapters.ErrInvalid, "%w", err)
	}
	return k.exchange(ctx, hc, id, work)
}

// Open returns the cluster, for one task. It sends nothing yet.
func (c Config) Open(ctx context.Context, hc *http.Client, site clouds.Config, source adapters.CredentialSource) (hadoop.Cluster, error) {
	k, err := c.kind(site)
	if err != nil {
		return nil, adapters.Errorf(adapters.ErrInvalid, "%w", err)
	}
	return k.open(ctx, hc, source)
}
