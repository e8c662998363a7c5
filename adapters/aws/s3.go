package aws

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"hansa/adapters"
)

// Open returns the store of an S3 bucket.
func (c Cloud) Open(ctx context.Context, hc *http.Client, bucket string, source adapters.CredentialSource) (*adapters.Store, error) {
	root := adapters.URL{Scheme: "s3", Bucket: bucket}
	if err := checkNameable(c.Config.Dialect, root); err != nil {
		return nil, err
	}
	client := s3.New(s3.Options{
		Region:       c.Region,
		BaseEndpoint: Optional(c.Config.Endpoint),
		UsePathStyle: c.Config.Endpoint != "",
		HTTPClient:   hc,
		Retryer:      sdk.NopRetryer{},
		Credentials:  Current,
		// Content-MD5 is the one checksum that every S3-compatible store verifies.
		RequestChecksumCalculation: sdk.RequestChecksumCalculationWhenRequired,
	})
	d, err := c.newDriver(ctx, client, hc, bucket)
	if err != nil {
		return nil, err
	}
	return adapters.NewStore(root, d, source), nil
}

type driver struct {
	cloud  Cloud
	client *s3.Client
	reader *reader
	bucket *string
}

func (c Cloud) newDriver(ctx context.Context, client *s3.Client, hc *http.Client, bucket string) (*driver, error) {
	reader, err := c.newReader(ctx, hc, bucket)
	return &driver{c, client, reader, &bucket}, err
}

func (d *driver) seaweed() bool { return d.cloud.Config.Dialect == SeaweedFS }

func (d *driver) Close() error { return nil }

func (d *driver) Traits() adapters.Traits {
	return adapters.Traits{Headers: true, Folders: d.seaweed(), MaxParts: 10_000}
}

func (d *driver) CheckKey(key string) error {
	if d.seaweed() { // it reads keys as paths
		if err := adapters.CheckKey(key); err != nil {
			return err
		}
	}
	return adapters.CheckCloudKey(key)
}

func (d *driver) List(ctx context.Context, l adapters.Listing, page string, fn func(adapters.Object) error) (string, error) {
	objects, next, err := d.page(ctx, l, page, 1000)
	if err != nil {
		return "", err
	}
	for _, obj := range objects {
		if err := fn(obj); err != nil {
			return "", err
		}
	}
	return next, nil
}

func (d *driver) page(ctx context.Context, l adapters.Listing, page string, limit int32) (objects []adapters.Object, next string, err error) {
	if err := d.CheckKey(l.Prefix); err != nil {
		return nil, "", err
	}
	out, err := d.client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{
		Bucket: d.bucket, Prefix: &l.Prefix, Delimiter: Optional(l.Delimiter()), ContinuationToken: Optional(page), MaxKeys: &limit,
		EncodingType:             types.EncodingTypeUrl, // XML cannot carry every key
		OptionalObjectAttributes: []types.OptionalObjectAttributes{types.OptionalObjectAttributesRestoreStatus},
	})
	if err != nil {
		return nil, "", Portable(err)
	}
	if out.IsTruncated == nil { // the SDK takes an empty answer for an empty listing
		return nil, "", adapters.Errorf(adapters.ErrUnavailable, "the answer is not a listing")
	}
	for _, folder := range out.CommonPrefixes {
		out.Contents = append(out.Contents, types.Object{Key: folder.Prefix})
	}
	for _, item := range out.Contents {
		key := sdk.ToString(item.Key)
		if out.EncodingType == types.EncodingTypeUrl {
			if key, err = url.QueryUnescape(key); err != nil {
				return nil, "", err
			}
		}
		etag := version(sdk.ToString(item.ETag))
		o := adapters.Object{Key: key, Size: sdk.ToInt64(item.Size), Version: etag, MD5: md5Of(etag), Modified: sdk.ToTime(item.LastModified)}
		o.Class, o.Archived = classOf(string(item.StorageClass), item.RestoreStatus != nil && item.RestoreStatus.RestoreExpiryDate != nil)
		objects = append(objects, o)
	}
	if *out.IsTruncated {
		if next = sdk.ToString(out.NextContinuationToken); next == "" {
			return nil, "", errors.New("the listing is cut short and names no next page")
		}
	}
	return objects, next, nil
}

// classOf takes a restored object for a standard one, as it is read from a standard copy.
func classOf(class string, restored bool) (_ string, archived bool) {
	switch class {
	case "GLACIER", "DEEP_ARCHIVE":
		return "", !restored
	case "STANDARD", "REDUCED_REDUNDANCY":
		return "", false
	}
	return strings.ToLower(class), false
}

func version(etag string) string { return strings.Trim(etag, `"`) }

// explain finds out what a refused read means. S3 answers 403 for a missing key unless the whole
// bucket may be listed, and the answer to a HEAD has no body to say that a credential has expired.
func (d *driver) explain(ctx context.Context, key string, refusal error) error {
	if errors.Is(refusal, adapters.ErrExpired) || !errors.Is(refusal, adapters.ErrDenied) && !errors.Is(refusal, adapters.ErrInvalid) {
		return refusal
	}
	missing := adapters.ErrNotFound
	found, _, err := d.page(ctx, adapters.Listing{Prefix: key}, "", 1)
	if errors.Is(err, adapters.ErrDenied) && !errors.Is(err, adapters.ErrExpired) {
		// A credential for exactly this key may list only below it. If it may, it covers the key.
		missing = adapters.Errorf(adapters.ErrNotFound, "not found, or closed to this role (%s)", refusal.Error())
		found, _, err = d.page(ctx, adapters.Listing{Prefix: key + "/"}, "", 1)
	}
	switch {
	case errors.Is(err, adapters.ErrInvalid):
		return refusal
	case err != nil:
		return err
	case errors.Is(refusal, adapters.ErrInvalid), len(found) > 0 && found[0].Key == key:
		return refusal
	}
	return missing
}

func (d *driver) Create(ctx context.Context, t adapters.Target, body *io.SectionReader) error {
	if err := d.CheckKey(t.Key); err != nil {
		return err
	}
	sum, err := contentMD5(body)
	if err != nil {
		return err
	}
	_, err = d.client.PutObject(ctx, &s3.PutObjectInput{
		Bucket: d.bucket, Key: &t.Key, Body: body, ContentLength: new(body.Size()), ContentMD5: sum, IfNoneMatch: ifFree(t),
		ContentType: new(t.ContentType()), ContentEncoding: Optional(t.Encoding), Metadata: t.Metadata(),
	}, signedByMD5)
	return Portable(err)
}

func (d *driver) Delete(ctx context.Context, key string) error {
	if err := d.CheckKey(key); err != nil {
		return err
	}
	if d.seaweed() { // it takes "a" and "a/" for one key, and would delete either for the other
		name, folder := strings.CutSuffix(key, "/")
		_, err := d.Stat(ctx, name)
		if folder && err == nil || !folder && errors.Is(err, adapters.ErrNotFound) || adapters.Temporary(err) {
			return err
		}
	}
	_, err := d.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: d.bucket, Key: &key})
	return Portable(err)
}
