#!/bin/sh
# Makes sample.mp4: a minute of drifting colour that counts its seconds. Needs ffmpeg with libx264 and fontconfig.
# loop-mp4.js relies on its plain form: one track in one chunk, no B-frames, no edit list, and the index first.
set -e
cd "$(dirname "$0")"
text='fontcolor=white:font=DejaVu Sans Mono:x=(w-tw)/2'
ffmpeg -v error -y -f lavfi \
  -i 'gradients=s=640x360:r=20:d=60:n=4:c0=0x0f766e:c1=0x312e81:c2=0x9d174d:c3=0xd97706:x0=40:y0=20:x1=600:y1=340:speed=0.004:seed=7' \
  -vf "drawtext=$text:fontsize=96:y=112:text='\:%{eif\:t\:d\:2}',drawtext=$text:fontsize=20:y=222:text='encrypted at rest, decrypted as you seek'" \
  -c:v libx264 -preset fast -crf 26 -g 40 -bf 0 -pix_fmt yuv420p -use_editlist 0 -movflags +faststart -map_metadata -1 sample.mp4
