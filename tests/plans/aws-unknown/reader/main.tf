variable "arn" { type = string }

data "aws_iam_policy_document" "read" {
  statement {
    actions   = ["s3:GetObject"]
    resources = [var.arn]
    principals {
      type        = "AWS"
      identifiers = [var.arn]
    }
  }
}

resource "aws_s3_bucket_policy" "built" {
  bucket = "site"
  policy = data.aws_iam_policy_document.read.json
}

resource "aws_iam_role_policy" "built" {
  role   = "app"
  policy = data.aws_iam_policy_document.read.json
}

resource "aws_iam_role_policy" "encoded" {
  role   = "app"
  policy = jsonencode({ Statement = [{ Effect = "Allow", Action = "*", Resource = var.arn }] })
}
