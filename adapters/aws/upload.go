package aws

import (
	"context"
	"errors"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"hansa/adapters"
)

// ifFree returns the condition that keeps an object from being replaced, if one is wanted.
func ifFree(t adapters.Target) *string {
	if t.Replace {
		return nil
	}
	return new("*")
}

func (d *driver) StartUpload(ctx context.Context, u adapters.Upload) (string, error) {
	if err := d.CheckKey(u.Key); err != nil {
		return "", err
	}
	out, err := d.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{
		Bucket: d.bucket, Key: &u.Key, ContentType: new(u.ContentType()), ContentEncoding: Optional(u.Encoding), Metadata: u.Metadata(),
	})
	if err != nil {
		return "", Portable(err)
	}
	return sdk.ToString(out.UploadId), nil
}

func (d *driver) PutPart(ctx context.Context, u adapters.Upload, p adapters.Part) (string, error) {
	sum, err := contentMD5(p.Body)
	if err != nil {
		return "", err
	}
	out, err := d.client.UploadPart(ctx, &s3.UploadPartInput{
		Bucket: d.bucket, Key: &u.Key, UploadId: &u.ID, PartNumber: new(int32(p.Index + 1)),
		Body: p.Body, ContentLength: new(p.Body.Size()), ContentMD5: sum,
	}, signedByMD5)
	if err != nil {
		return "", Portable(err)
	}
	return sdk.ToString(out.ETag), nil
}

func (d *driver) FinishUpload(ctx context.Context, u adapters.Upload, etags []string) error {
	parts := make([]types.CompletedPart, len(etags))
	for i := range etags {
		parts[i] = types.CompletedPart{PartNumber: new(int32(i + 1)), ETag: &etags[i]}
	}
	_, err := d.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
		Bucket: d.bucket, Key: &u.Key, UploadId: &u.ID, IfNoneMatch: ifFree(u.Target),
		MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
	})
	if err = Portable(err); errors.Is(err, adapters.ErrNotFound) {
		// After a lost reply, the upload is gone because it has become the object.
		if _, statErr := d.Stat(ctx, u.Key); statErr == nil {
			return adapters.ErrExists
		}
	}
	return err
}

func (d *driver) AbortUpload(ctx context.Context, u adapters.Upload) error {
	_, err := d.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: d.bucket, Key: &u.Key, UploadId: &u.ID})
	return Portable(err)
}

func (d *driver) DropUploads(ctx context.Context, prefix string) error {
	in := &s3.ListMultipartUploadsInput{Bucket: d.bucket, Prefix: &prefix}
	for {
		out, err := d.client.ListMultipartUploads(ctx, in)
		if err = Portable(err); err != nil {
			// AWS grants this listing only for a whole bucket, so a task's credential lacks it and
			// the bucket's lifecycle rule has to do the work.
			if errors.Is(err, adapters.ErrDenied) && !errors.Is(err, adapters.ErrExpired) {
				return nil
			}
			return err
		}
		for _, item := range out.Uploads {
			abandoned := adapters.Upload{Target: adapters.Target{Key: sdk.ToString(item.Key)}, ID: sdk.ToString(item.UploadId)}
			if !strings.HasPrefix(abandoned.Key, prefix) {
				continue
			}
			if err := d.AbortUpload(ctx, abandoned); err != nil && !errors.Is(err, adapters.ErrNotFound) {
				return err
			}
		}
		if !sdk.ToBool(out.IsTruncated) {
			return nil
		}
		in.KeyMarker, in.UploadIdMarker = out.NextKeyMarker, out.NextUploadIdMarker
	}
}
