from tilt_keras.detection.commands import main

if __name__ == "__main__":
    main()
