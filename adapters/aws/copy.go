package aws

import (
	"context"
	"errors"
	"net/url"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"hansa/adapters"
)

// S3 copies at most 5 GiB in one request, and several requests at once are quicker well below that.
const (
	copyPart     = 256 << 20
	mostParts    = 10_000
	copiesAtOnce = 16
)

func (d *driver) Copy(ctx context.Context, bucket string, obj adapters.Object, t adapters.Target) error {
	if err := errors.Join(d.CheckKey(obj.Key), d.CheckKey(t.Key)); err != nil {
		return err
	}
	// The origin is new metadata, and S3 then keeps none of the old.
	from, err := d.cloud.newDriver(ctx, d.client, d.reader.hc, bucket)
	if err != nil {
		return err
	}
	now, err := from.Stat(ctx, obj.Key)
	if err != nil {
		return err
	}
	if now.Version != obj.Version {
		return adapters.ErrChanged
	}
	source, version := new(bucket+"/"+strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(obj.Key))), new(`"`+obj.Version+`"`)
	if now.Size > copyPart {
		t.Type, t.Encoding = now.Type, now.Encoding
		return d.copyParts(ctx, source, version, adapters.Upload{Target: t, Size: now.Size, PartSize: max(copyPart, now.Size/mostParts+1)})
	}
	_, err = d.client.CopyObject(ctx, &s3.CopyObjectInput{
		Bucket: d.bucket, Key: &t.Key, IfNoneMatch: ifFree(t), CopySource: source, CopySourceIfMatch: version,
		MetadataDirective: types.MetadataDirectiveReplace, Metadata: t.Metadata(),
		ContentType: Optional(now.Type), ContentEncoding: Optional(now.Encoding),
	})
	return Portable(err)
}

func (d *driver) copyParts(ctx context.Context, source, version *string, u adapters.Upload) (err error) {
	if u.ID, err = d.StartUpload(ctx, u); err != nil {
		return err
	}
	etags := make([]string, u.Parts())
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(copiesAtOnce)
	for i := range etags {
		group.Go(func() error {
			out, err := d.client.UploadPartCopy(running, &s3.UploadPartCopyInput{
				Bucket: d.bucket, Key: &u.Key, UploadId: &u.ID, PartNumber: new(int32(i + 1)),
				CopySource: source, CopySourceIfMatch: version, CopySourceRange: new(u.Span(i).Range()),
			})
			if err == nil && out.CopyPartResult != nil {
				etags[i] = sdk.ToString(out.CopyPartResult.ETag)
			}
			return Portable(err)
		})
	}
	if err = group.Wait(); err == nil {
		err = d.FinishUpload(ctx, u, etags)
	}
	if err != nil {
		_ = d.AbortUpload(context.WithoutCancel(ctx), u) // failing that, the bucket's lifecycle rule does it
	}
	return err
}
